description: best-cpu for a GPU, on DINOv2-base at 448 pixels, whose last two blocks it fine-tunes.
extends: best-cpu
without_reports: findings-head
model: {feedforward: 512}
encoder: {name: vit_base_patch14_dinov2.lvd142m, image_size: 448, frozen: false, tuned_blocks: 2}
optimizer: {encoder_learning_rate: 2.0e-5}
