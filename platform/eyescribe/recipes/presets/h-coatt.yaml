description: Adapted baseline, hierarchical co-attention.
extends: keyword-fusion
model: {name: h-coatt}
