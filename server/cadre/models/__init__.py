"""One adapter for each model API, over one transport."""
