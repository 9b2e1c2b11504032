description: A small CMN on frozen ResNet-18 features. Minutes on a laptop.
model:
  name: cmn
  width: 128
  heads: 4
  layers: 2
  encoder_layers: 0
  feedforward: 256
  dropout: 0.0
  feature_dropout: 0.1
  patch_positions: false
  memory_size: 128
  top_k: 8
encoder: {name: resnet18.a1_in1k, frozen: true}
text: {max_length: 150}
optimizer:
  learning_rate: 1.0e-3
  betas: [0.9, 0.98]
  amsgrad: false
  weight_decay: 0
  clip_value: null
  decay: 0.9
  decay_epochs: 1
train: {epochs: 10}
decoding: {beam_width: 1}
