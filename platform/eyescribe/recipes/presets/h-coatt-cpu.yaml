description: h-coatt at the size of keyword-fusion-cpu.
extends: keyword-fusion-cpu
model: {name: h-coatt}
