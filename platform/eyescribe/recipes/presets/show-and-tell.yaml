description: Adapted baseline, Show, Attend and Tell.
extends: keyword-fusion
model: {name: show-and-tell}
