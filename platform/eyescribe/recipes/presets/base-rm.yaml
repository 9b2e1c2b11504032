description: BASE with a relational memory before the logits. For a GPU.
extends: cmn
model: {name: base-rm}
