description: Layers, memory slots and learning rate of the small R2Gen.
extends: r2gen-cpu
sweep:
  trials: 6
  space:
    model.layers: [1, 2, 3]
    model.memory_slots: [1, 2, 3, 4]
    optimizer.learning_rate: {low: 4.0e-4, high: 3.0e-3, log: true}
