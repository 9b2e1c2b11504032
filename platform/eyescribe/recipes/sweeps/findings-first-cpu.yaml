description: Layers, dropout, learning rate and the weight of omissions in findings-first-cpu's decoder.
extends: findings-first-cpu
sweep:
  trials: 8
  space:
    model.layers: [1, 2, 3]
    model.feature_dropout: [0.1, 0.3]
    optimizer.learning_rate: {low: 8.0e-4, high: 2.5e-3, log: true}
    decoding.recall_weight: [1.25, 1.5, 2.0]
