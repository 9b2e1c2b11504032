# Where the paper and its code are unclear or differ, these choices were made.
# - "Hidden size 64": The width of a head: 8 heads, width 512, feed-forward 2048. For the other
#   reading, `--set model.width=64`.
# - "Two blocks": Two post-norm decoder layers, after one fusion block.
# - Its 64 patches: The encoder's last grid, at 256 pixels.
# - The predictor's equation looks like a softmax, which passes at most one keyword at τ = 0.5: A
#   sigmoid for each keyword, on the mean patch.
# - No keyword passes τ: The report is written from no keyword.
# - The predictor's training: 20 epochs at 1e-3, not the generator's 10 at 1e-4.
# - Which keywords train the generator: The dataset's own, never predicted ones.
# - Its rule keeps letters only, but its examples have digits: Letters, and signs such as `(-)`;
#   `--set text.keep=alphanumeric` keeps digits.
# - Optimiser: Adam at a constant rate, with dropout 0.1.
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
