description: Adapted baseline, semantic attention.
extends: keyword-fusion
model: {name: semantic-att}
