"""The model file: its manifest, and how its inputs are cut and its outputs read."""
