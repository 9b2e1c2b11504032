description: The one to start with. A small CMN on four depths of DINOv2, with consensus decoding.
extends: cmn-cpu
without_reports: keyword-spotter-cpu
model: {standardise: true}
encoder: {name: vit_small_patch14_dinov2.lvd142m, stages: [2, 5, 8, 11], grid: 4}
optimizer: {averaging: 0.99}
train: {epochs: 8}
decoding: {samples: 16, recall_weight: 1.25}
