description: A keyword predictor that judges every patch of three depths of DINOv2.
extends: cmn-cpu
model: {name: keyword-spotter, feedforward: 192, dropout: 0.2}
encoder: {name: vit_small_patch14_dinov2.lvd142m, stages: [5, 8, 11]}
keywords: {thresholds: [0.3, 0.4, 0.5]}
optimizer: {averaging: 0.99}
train: {epochs: 7, batch_size: 32}
