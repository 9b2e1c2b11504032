description: Adapted baseline, an LSTM in each direction.
extends: keyword-fusion
model: {name: lstm}
