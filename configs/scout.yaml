# scout on any data set. configs/sticky-cards.yaml is the recipe of the bundled model.
architecture: scout
epochs: 200
schedule: cosine
manifest:
  context: 64 # no global attention: pixels farther than this from a small insect hardly change its box
