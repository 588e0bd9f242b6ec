"""The file, search and shell tools, and the sandbox that commands run in."""
