"""An insect's species, from a few examples: a fixed network's features, and a linear classifier on them."""
