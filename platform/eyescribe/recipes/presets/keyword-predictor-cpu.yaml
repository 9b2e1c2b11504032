description: The keyword predictor on frozen ResNet-18 features.
extends: keyword-predictor
encoder: {name: resnet18.a1_in1k, image_size: 224}
