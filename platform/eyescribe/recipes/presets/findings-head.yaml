description: The findings head of best-gpu alone.
extends: findings-first
without_reports: null
model: {name: findings-head, feedforward: 512, dropout: 0.3}
findings: {urgent_sensitivity: 0.95}
train: {epochs: 10, batch_size: 32}
