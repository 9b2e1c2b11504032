description: Layers, memory size, top-K and learning rate of the small CMN.
extends: cmn-cpu
sweep:
  trials: 8
  space:
    model.layers: [1, 2, 3]
    model.memory_size: [64, 128, 256, 512]
    model.top_k: [4, 8, 16]
    optimizer.learning_rate: {low: 4.0e-4, high: 3.0e-3, log: true}
