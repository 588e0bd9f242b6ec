"""Sessions and the agent loop: inbox, history, compaction, budgets and presets."""
