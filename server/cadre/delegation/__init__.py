"""Providers, the admission gate, one-shot runs, jobs and activations."""
