description: Keyword fusion without the image.
extends: keyword-fusion
model: {name: keywords-only}
