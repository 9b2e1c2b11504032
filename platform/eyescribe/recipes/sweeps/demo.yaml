description: Two short trials of a very small CMN with keywords and blood flow, as `eyescribe demo` runs them.
extends: cmn-cpu
model: {width: 96, feedforward: 192, memory_size: 32, patch_positions: true, keywords: true, flow: true}
predictor: {feedforward: 256, epochs: 30, learning_rate: 3.0e-3}
optimizer: {learning_rate: 3.0e-3, decay: 0.8}
train: {epochs: 6}
sweep:
  grid: true
  early_stopping: false
  space:
    model.layers: [1, 2]
