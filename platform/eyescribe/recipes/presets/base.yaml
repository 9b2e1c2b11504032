description: The plain transformer (BASE). For a GPU.
extends: cmn
model: {name: base}
