description: A small keyword-fusion model on frozen ResNet-18 features. Minutes on a laptop.
extends: cmn-cpu
model: {name: keyword-fusion, embedding_width: 100}
