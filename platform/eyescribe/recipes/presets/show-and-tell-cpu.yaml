description: show-and-tell at the size of keyword-fusion-cpu.
extends: keyword-fusion-cpu
model: {name: show-and-tell}
