description: Three short trials of a very small CMN with keywords and blood flow, as `eyescribe demo` runs them.
extends: cmn-cpu
model: {width: 96, feedforward: 192, patch_positions: true, keywords: true, flow: true}
predictor: {feedforward: 256, epochs: 12}
optimizer: {learning_rate: 3.0e-3, decay: 0.85}
train: {epochs: 8}
sweep:
  trials: 3
  grace_epochs: 6
  space:
    model.layers: [1, 2]
    model.memory_size: [32, 64, 128]
    optimizer.learning_rate: {low: 2.0e-3, high: 4.0e-3, log: true}
