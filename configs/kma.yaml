# YOLOv12-KMA: "Enhanced Lightweight Architecture for Real-Time Detection of Agricultural Pests and Diseases".
architecture: kma
switches:
  c3k2_ema: true # routed attention in the first C3k2
  kan: true # A2C2f-KAN and GSConv in the neck
  dysample: true # learned upsampling
  stride4_head: true # false is the three-level form
  top_k: 16 # the regions that each region attends to
  heads: 2 # of that attention
  separable: true # a pointwise convolution after its depthwise one
box_loss: mpdiou # ciou for the rows without it

size: 640
epochs: 150
batch: 32
optimizer: sgd # at 0.01
schedule: cosine
split: [70, 15, 15] # of a set that has no validation photos
augmentation:
  scale: [0.8, 1.2]
  degrees: 15
  max_overlap: 0.7
  # The paper's ecological rules are unpublished. Give yours as groups of classes that may share a mosaic:
  # together: [[aphid, whitefly], [stem-borer, leaf-folder]]

# The paper does not state these; they are its baseline's.
update_batch: 64
warmup_bias_rate: 0.1
loss_weights: [7.5, 0.5, 1.5]
validate_every: 1
pretrained_rate: 1
manifest:
  nms_iou: 0.7
