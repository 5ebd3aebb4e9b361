"""Training: recipes, sample sources, losses and the loop."""
