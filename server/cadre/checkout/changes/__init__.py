"""What users do with an agent's changes: list, diff, revert and apply."""
