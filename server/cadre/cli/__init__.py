"""The commands, the terminal view and the demo."""
