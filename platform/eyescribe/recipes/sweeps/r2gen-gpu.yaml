description: The same search around the published R2Gen. For GPUs.
extends: r2gen
sweep:
  trials: 24
  grace_epochs: 10
  space:
    model.layers: [2, 3, 4, 6]
    model.memory_slots: [1, 2, 3, 4, 6]
    optimizer.learning_rate: {low: 5.0e-5, high: 5.0e-4, log: true}
