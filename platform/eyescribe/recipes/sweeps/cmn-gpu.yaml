description: The same search around the published CMN. For GPUs.
extends: cmn
sweep:
  trials: 24
  grace_epochs: 10
  space:
    model.layers: [2, 3, 4, 6]
    model.memory_size: [512, 1024, 2048, 4096]
    model.top_k: [16, 32, 64]
    optimizer.learning_rate: {low: 5.0e-5, high: 5.0e-4, log: true}
