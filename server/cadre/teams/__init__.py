"""Named teammates, their mail and their graph of tasks."""
