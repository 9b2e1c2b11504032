description: Adapted baseline, DeepContext.
extends: keyword-fusion
model: {name: deep-context}
