"""Training recipes and example stations."""
