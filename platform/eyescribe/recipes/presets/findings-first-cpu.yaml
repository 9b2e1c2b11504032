description: It decides the findings, and a small decoder words them. Its wording is not checked.
extends: cmn-consensus-cpu
without_reports: findings-head-cpu
model: {name: findings-first, patch_grid: 4, flow: true}
encoder: {stages: [2, 5, 8, 11], grid: null, trim: true}
predictor:
  {feedforward: 192, dropout: 0.3, learning_rate: 1.5e-3, epochs: 6, batch_size: 32, min_records: 256}
train: {epochs: 8, min_steps: 32, min_records: 512}
