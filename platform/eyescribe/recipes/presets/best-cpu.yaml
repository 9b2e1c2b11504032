description: The one to start with. It decides each statement of a draft from the images.
without_reports: findings-head-cpu
model: {name: statements, feedforward: 192, dropout: 0.45, patch_dropout: 0.4, flow: true}
encoder:
  name: vit_small_patch14_dinov2.lvd142m
  stages: [2, 5, 8, 11]
  frozen: true
  trim: true
  bfloat16: true
optimizer:
  learning_rate: 1.2e-3
  betas: [0.9, 0.98]
  amsgrad: false
  weight_decay: 0
  clip_value: null
  decay: 0.93
  decay_epochs: 1
  averaging: 0.99
findings: {urgent_sensitivity: 0.95}
train: {epochs: 10, batch_size: 32, min_steps: 32, min_records: 256, repeat_dropout: 0.3}
