description: Width, dropout and learning rate of best-cpu's head.
extends: best-cpu
sweep:
  trials: 8
  space:
    model.feedforward: [128, 192, 384]
    model.dropout: [0.1, 0.3, 0.5]
    model.patch_dropout: [0.25, 0.5, 0.75]
    optimizer.learning_rate: {low: 8.0e-4, high: 3.0e-3, log: true}
