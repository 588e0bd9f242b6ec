"""Prices and receipts for a small shop."""
