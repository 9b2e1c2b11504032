description: context-gpt at the size of keyword-fusion-cpu.
extends: keyword-fusion-cpu
model: {name: context-gpt}
