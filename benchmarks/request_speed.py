"""A whole request to a model, against its encoder's pass over the same images, on one thread.

Each validation record is asked for in Python and over HTTP, from `eyescribe serve` on loopback.
The three are timed in turns, and the medians count.
"""

import argparse
import json
import signal
from functools import partial
from statistics import median

import requests
import torch

from commands import seconds, start
from eyescribe.cluster.local import free_port
from eyescribe.inference.predictor import Model
from eyescribe.registry.references import find_bundle
from eyescribe.settings import Settings, guard_this_process, keep_pages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="one of your registered models, as NAME@VERSION")
    parser.add_argument("data", help="one of your datasets")
    options = parser.parse_args()
    guard_this_process()
    keep_pages()
    torch.set_num_threads(1)
    settings = Settings.from_environment()
    model = Model(find_bundle(options.model, settings), "cpu")
    records = [r for r in settings.datasets.open(options.data).records() if r.split == "val"]
    times: dict[str, list[float]] = {"encoder": [], "python": [], "http": []}
    flags = f"--port={free_port()}", "--set=cpus=1", "--json"
    with start(settings, "serve", options.model, *flags) as service, requests.Session() as client:
        try:
            url = json.loads(service.stdout.readline())["url"]
            url += f"/v1/models/{options.model.partition('@')[0]}/reports"

            def ask(images: list[bytes]) -> None:
                client.post(url, files=[("image", one) for one in images]).raise_for_status()

            for record in records:
                pixels = [model.metadata.prepared(record.images).pixels]
                times["encoder"].append(seconds(partial(model.encode, pixels)))
                times["python"].append(seconds(partial(model.predict, record.images)))
                times["http"].append(seconds(partial(ask, record.images)))
        finally:
            service.send_signal(signal.SIGINT)
    alone = median(times.pop("encoder"))
    print(json.dumps({"encoder_s": alone} | {way: median(t) / alone for way, t in times.items()}))


if __name__ == "__main__":
    main()
