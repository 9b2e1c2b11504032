"""How often a model of each dataset would call the test images of each unfamiliar.

python benchmarks/unfamiliar_images.py resnet18.a1_in1k DATASET…
"""

import sys

import numpy as np

from eyescribe.data.datasets import sample
from eyescribe.data.encoding import encode, image_means
from eyescribe.inference.bundle import PROFILED_RECORDS, ImageProfile
from eyescribe.settings import Settings
from eyescribe_data.dataset import Dataset
from eyescribe_data.images import decoded
from eyescribe_data.preprocessing import prepare
from eyescribe_models.encoder import ImageEncoder

SIZE, TEST_RECORDS = 224, 200


def means(encoder: ImageEncoder, dataset: Dataset, split: str, most: int) -> np.ndarray:
    entries = sample([entry for entry in dataset.entries if entry.split == split], most, seed=0)
    records = dataset.shards.take("images", [entry.row for entry in entries])
    views = (((image, None) for image in decoded(images)) for images in records)
    features = encode(encoder, [prepare(own, SIZE, False).pixels for own in views], frozen=True)
    return np.concatenate([*map(image_means, features)])


def main(encoder_name: str, *names: str) -> None:
    encoder = ImageEncoder(encoder_name, SIZE, pretrained=True).eval()
    datasets = {name: Settings.from_environment().datasets.open(name) for name in names}
    tests = {name: means(encoder, data, "test", TEST_RECORDS) for name, data in datasets.items()}
    for name, dataset in datasets.items():
        profile = ImageProfile.of(means(encoder, dataset, "train", PROFILED_RECORDS))
        counts = (
            f"{other} {len(profile.out_of_distribution(x))}/{len(x)}" for other, x in tests.items()
        )
        print(f"Trained on {name}: {', '.join(counts)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
