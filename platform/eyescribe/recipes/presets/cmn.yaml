# Where the paper and its code are unclear or differ, these choices were made.
# - The paper passes on the memory's responses alone; CMN's code adds them to the features: Adds
#   them.
# - Where BASE+RM uses its memory: Joined to the last hidden state, before the output layer.
# - BASE+MEM: CMN with separate memories and projections for image and text.
# - CMN's code gives patches positions, and R2Gen's does not: `model.patch_positions`, on in all
#   five so that they compare.
# - Optimiser and schedule: R2Gen's: AMSGrad, L2 decay 5e-5, values clipped at 0.1.
# - Layer norm: PyTorch's; the original code divides by the n−1 standard deviation.
# - Start, end and padding: Three ids, not one.
# - Beam search: Sums of log-probabilities, with no length normalisation, which favours short
#   reports.
description: CMN at its published size, with ResNet-101 fine-tuned. For a GPU.
model: {name: cmn, width: 512, heads: 8, layers: 3, feedforward: 512, memory_size: 2048, top_k: 32}
encoder: {name: resnet101.tv_in1k, frozen: false, image_size: 224}
split: {random: false, shares: [0.75, 0.10, 0.15]}
text: {min_count: 3, max_length: 115}
optimizer: {learning_rate: 1.0e-4, encoder_learning_rate: 5.0e-5}
train: {epochs: 60, batch_size: 16}
decoding: {beam_width: 3}
