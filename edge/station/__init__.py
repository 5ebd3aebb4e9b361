"""A station: cameras, their counters and their store, left running."""
