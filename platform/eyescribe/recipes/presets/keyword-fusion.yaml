description: The keyword-fusion transformer at its published size. Name GloVe in text.vectors.
model: {name: keyword-fusion, width: 512, heads: 8, layers: 2, feedforward: 2048, embedding_width: 300}
encoder: {name: resnet50.a1_in1k, frozen: true, image_size: 256}
split: {random: false, shares: [0.8, 0.1, 0.1]}
text: {min_count: 2, max_length: 50, keep: letters}
keywords: {thresholds: [0.5]}
optimizer:
  learning_rate: 1.0e-4
  amsgrad: false
  weight_decay: 0
  clip_value: null
  decay: 1
train: {epochs: 10, batch_size: 64}
decoding: {beam_width: 1}
