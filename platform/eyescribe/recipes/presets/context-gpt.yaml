description: Adapted baseline, ContextGPT, with no pretrained GPT weights.
extends: keyword-fusion
model: {name: context-gpt}
