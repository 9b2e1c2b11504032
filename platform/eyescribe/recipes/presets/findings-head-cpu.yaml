description: The findings head of best-cpu alone, for data with keywords or grades and no reports.
extends: findings-first-cpu
without_reports: null
model: {name: findings-head, feedforward: 192, dropout: 0.3}
encoder: {image_size: 336, stages: [5, 8], bfloat16: true}
optimizer: {learning_rate: 1.5e-3, decay: 0.9}
findings: {urgent_sensitivity: 0.95}
train: {epochs: 12, batch_size: 32, min_records: 256}
