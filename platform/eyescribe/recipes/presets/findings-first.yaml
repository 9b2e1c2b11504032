description: findings-first-cpu for a GPU, on DINOv2-base at 448 pixels, whose last two blocks it fine-tunes.
extends: findings-first-cpu
without_reports: findings-head
model: {width: 256, heads: 8, feedforward: 512, layers: 3, patch_grid: 8}
encoder: {name: vit_base_patch14_dinov2.lvd142m, image_size: 448, frozen: false, tuned_blocks: 2}
predictor: {feedforward: 512, epochs: 10}
optimizer: {learning_rate: 1.0e-3, encoder_learning_rate: 2.0e-5}
train: {epochs: 15}
