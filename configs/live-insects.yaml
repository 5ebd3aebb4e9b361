# The bundled model for video: scout, on real cards and composed arenas. See docs/scout.md.
architecture: scout
source: arenas
size: 256
batch: 16
epochs: 100
validate_every: 50
warmup_epochs: 0.5
optimizer: muon
learning_rate: 0.005
weight_decay: 0.05
loss_weights: [5, 1.5, 0]
manifest:
  size: 640
  long_side: 1280
  insect_side: 26
  context: 64
  nms_iou: 0.45
  thresholds: [0.3]
  origin: >-
    scout, trained by configs/live-insects.yaml on photos and labels of SPoHF, Sticky Pi (Geissmann and others, 2022),
    Wageningen's Yellow Sticky Traps (Nieuwenhuizen and others, 2019; Deserno and Briassouli, 2021),
    DIRT (Kalamatianos and others, 2018) and FAIR-D (Chiavassa)
  licence: Apache-2.0; docs/scout.md gives the terms of the data, some of them unconfirmed
