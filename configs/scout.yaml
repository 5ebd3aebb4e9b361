# scout on any data set. configs/live-insects.yaml is the recipe of the bundled one.
architecture: scout
epochs: 200
schedule: cosine
manifest:
  context: 64 # no global attention: pixels farther than this from a small insect hardly change its box
