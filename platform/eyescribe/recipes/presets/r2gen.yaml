description: "R2Gen: relational memory and conditional layer norm. For a GPU."
extends: cmn
model: {name: r2gen}
