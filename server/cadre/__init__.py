"""A language server that runs a team of LLM coding agents in one checkout."""
