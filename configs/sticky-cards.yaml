# The bundled model: scout, on cards composed from a few labelled photos. See docs/scout.md.
architecture: scout
source: cards
size: 320
batch: 12
epochs: 75
validate_every: 5
warmup_epochs: 0.5
optimizer: muon
learning_rate: 0.005
weight_decay: 0.05
loss_weights: [5, 1, 0]
manifest:
  size: 640
  long_side: 1280
  context: 64
  nms_iou: 0.45
  thresholds: [0.35]
  origin: >-
    scout, trained by configs/sticky-cards.yaml on photos and labels of Sticky Pi (Geissmann, Abram, Wu, Haney and
    Carrillo, PLOS Biology 2022, doi:10.1371/journal.pbio.3001689)
  licence: Apache-2.0; the training data is reported as CC BY 4.0, which is unconfirmed
