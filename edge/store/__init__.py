"""The durable store: one SQLite file, with crops and photos beside it."""
