description: Adapted baseline, co-attention with sentence and word LSTMs.
extends: keyword-fusion
model: {name: coatt}
