"""Scripts that direct many agents, and that can be resumed without redoing finished work."""
