"""Confines a command: what it may see and write, and how each system enforces that."""
