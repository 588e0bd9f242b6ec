"""The demo: a team mends a small project, with a scripted model."""
