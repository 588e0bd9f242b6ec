"""How Cadre itself reads and writes files, so that no update is lost."""
