description: CMN at its published size, with ResNet-101 fine-tuned. For a GPU.
model: {name: cmn, width: 512, heads: 8, layers: 3, feedforward: 512, memory_size: 2048, top_k: 32}
encoder: {name: resnet101.tv_in1k, frozen: false, image_size: 224}
split: {random: false, shares: [0.75, 0.10, 0.15]}
text: {min_count: 3, max_length: 115}
optimizer: {learning_rate: 1.0e-4, encoder_learning_rate: 5.0e-5}
train: {epochs: 60, batch_size: 16}
decoding: {beam_width: 3}
