description: A small CMN on three depths of DINOv2, with consensus decoding.
extends: cmn-cpu
without_reports: findings-head-cpu
model: {standardise: true, dropout: 0.1, feature_dropout: 0.3}
encoder: {name: vit_small_patch14_dinov2.lvd142m, stages: [2, 5, 8], grid: 4}
optimizer: {learning_rate: 2.4e-3, decay: 0.93, averaging: 0.99}
train: {epochs: 10}
decoding: {samples: 16, recall_weight: 2}
