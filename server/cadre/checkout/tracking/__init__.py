"""Finds the changes that commands and other programs make, and who made them."""
