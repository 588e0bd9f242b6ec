"""Typed values to and from JSON, and their schemas."""
