"""scout: a small, fast detector, the pictures that it trains on, and learning from a teacher."""
