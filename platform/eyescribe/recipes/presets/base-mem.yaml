description: BASE with one memory for patches and one for words. For a GPU.
extends: cmn
model: {name: base-mem}
