"""A language server that runs a team of LLM coding agents in one checkout."""

__version__ = "0.1.0"
