"""Git worktrees in which isolated agents work, until the user applies their changes."""
