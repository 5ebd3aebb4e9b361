# "Multi-Strategy Improved Cantaloupe Pest Detection Algorithm". docs/papers.md lists its ablation rows.
architecture: cantaloupe
switches:
  ema: true # EMA attention on both sides of the last backbone stage
  fusion: true # the changed fusion; false is the conventional wiring
  c3k2_b: true # ARBlock in every C3k2
  attention: ema # or, in its place: se, eca, ca, cbam, sa, simam
box_loss: wiou # ciou for the rows without it

size: 640
epochs: 100
batch: 8
optimizer: sgd # at 0.01

# The paper does not state these; they are its baseline's.
update_batch: 64
schedule: linear
warmup_bias_rate: 0
loss_weights: [7.5, 0.5, 1.5]
validate_every: 1
pretrained_rate: 1
manifest:
  nms_iou: 0.7
