"""The one path from a frame to its insects."""
