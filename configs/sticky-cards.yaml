# The bundled model: scout, on cards composed from a few labelled photos. See docs/scout.md.
architecture: scout
source: cards
size: 320
batch: 12
epochs: 70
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
