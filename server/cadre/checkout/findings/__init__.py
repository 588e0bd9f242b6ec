"""Conflicts. Rules judge each change, their verdicts are kept, and shown as findings."""
