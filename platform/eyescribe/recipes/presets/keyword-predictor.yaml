description: The keyword predictor alone, on frozen ResNet-50 features.
extends: keyword-fusion
model: {name: keyword-predictor, feedforward: 1024}
optimizer: {learning_rate: 1.0e-3}
train: {epochs: 20}
