description: The same search around the published model. For GPUs.
extends: keyword-fusion
keywords: {thresholds: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]}
sweep:
  grid: true
  early_stopping: false
  space:
    model.layers: [1, 2, 3, 4, 6]
