description: Two short trials of a very small findings-first model, as `eyescribe demo` runs them.
extends: best-cpu
model: {width: 96, feedforward: 192, memory_size: 32, feature_dropout: 0.1, dropout: 0}
encoder: {name: resnet18.a1_in1k, stages: [3, 4], trim: false}
predictor: {feedforward: 96, dropout: 0.1, learning_rate: 3.0e-3, epochs: 10}
optimizer: {learning_rate: 3.0e-3, decay: 0.85, averaging: 0.9}
train: {epochs: 5}
decoding: {samples: 4, recall_weight: 1}
sweep:
  grid: true
  early_stopping: false
  space:
    model.layers: [1, 2]
