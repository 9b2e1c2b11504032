description: Keyword fusion without the keywords.
extends: keyword-fusion
model: {name: image-only}
