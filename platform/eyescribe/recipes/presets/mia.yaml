description: Adapted baseline, mutual iterative attention.
extends: keyword-fusion
model: {name: mia}
