"""Agents that are programs of their own, run for one answer."""
