description: Patches and keywords side by side, not fused.
extends: keyword-fusion
model: {name: concat}
