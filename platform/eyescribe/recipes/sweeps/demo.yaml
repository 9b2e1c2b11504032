description: Two short trials of a very small best-cpu, as `eyescribe demo` runs them.
extends: best-cpu
model: {dropout: 0.1, patch_dropout: 0}
encoder: {name: resnet18.a1_in1k, stages: [3, 4], trim: false, bfloat16: false}
optimizer: {learning_rate: 3.0e-3, decay: 0.9, averaging: 0.9}
train: {epochs: 10}
sweep:
  grid: true
  early_stopping: false
  space:
    model.feedforward: [48, 96]
