# WSD-YOLO, doi:10.1371/journal.pone.0357034.
architecture: wsd
switches:
  wmconv: true # pinwheel convolutions for downsampling
  shlt: true # a transformer layer in SPPF's place
  dawa: true # weighted fusion of backbone and neck
  position_in_tokens: true # false gives SHLT's position code to queries and keys only

size: 640
epochs: 300
patience: 100
batch: 32
optimizer: sgd # at 0.01
seed: 42 # the paper also runs 2026 and 3407

# The paper does not state these; they are its baseline's.
box_loss: ciou
update_batch: 64
schedule: linear
warmup_bias_rate: 0.1
loss_weights: [7.5, 0.5, 1.5]
validate_every: 1
pretrained_rate: 1
manifest:
  nms_iou: 0.7
