description: The keyword spotter on 448-pixel images, for a GPU. Its features take 2.4 MB an image.
extends: keyword-spotter-cpu
encoder: {image_size: 448}
