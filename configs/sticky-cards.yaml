# The bundled model for photos: ranger, on real and composed cards. See docs/scout.md.
architecture: ranger
source: cards
size: 256
batch: 16
epochs: 64
validate_every: 16
warmup_epochs: 0.5
optimizer: muon
learning_rate: 0.003
pretrained_rate: 0.25
weight_decay: 0.05
loss_weights: [5, 1.5, 0]
manifest:
  size: 640
  tile: auto
  long_side: 1280
  insect_side: 26
  card_only: true
  nms_iou: 0.45
  thresholds: [0.34]
  origin: >-
    ranger, trained by configs/sticky-cards.yaml from timm's MobileNetV4 (ImageNet), on photos and labels of SPoHF,
    Sticky Pi (Geissmann and others, 2022), Wageningen's Yellow Sticky Traps (Nieuwenhuizen and others, 2019; Deserno
    and Briassouli, 2021),
    DIRT (Kalamatianos and others, 2018) and FAIR-D (Chiavassa)
  licence: Apache-2.0; docs/scout.md gives the terms of the backbone and the data, some of them unconfirmed
