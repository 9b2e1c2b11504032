description: deep-context at the size of keyword-fusion-cpu.
extends: keyword-fusion-cpu
model: {name: deep-context}
