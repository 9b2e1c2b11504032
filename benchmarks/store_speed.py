"""How many records a second a training worker reads from an S3 store that is 20 ms away.

The store is the one that EYESCRIBE_STORAGE names, on this machine. A relay on 127.0.0.1 holds each
request back. The features are read as an epoch reads them, in this process and through Ray Data,
and so are the images, which are also decoded. The store and the relay share the cores.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import socket
import time
from urllib.parse import urlsplit

from eyescribe.cluster.connect import connect
from eyescribe.cluster.placement import Placement
from eyescribe.data.datasets import for_training
from eyescribe.recipes.loading import load_recipe
from eyescribe.settings import Settings, guard_this_process
from eyescribe.training.batches import Records, Schedule, read_ahead
from eyescribe.training.prepare import prepare
from eyescribe.training.ray_data import read_with_ray_data

DELAY_S = 0.02
REQUESTS = b"GET ", b"HEAD ", b"PUT ", b"POST ", b"DELETE "


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    try:
        while chunk := await source.read(2**20):
            if delay and chunk.startswith(REQUESTS):
                await asyncio.sleep(delay)
            sink.write(chunk)
            await sink.drain()
    except ConnectionError:
        pass
    finally:
        sink.close()


def relay(listener: socket.socket, store: str) -> None:
    async def join(asked: asyncio.StreamReader, answer: asyncio.StreamWriter) -> None:
        answered, ask = await asyncio.open_connection(
            urlsplit(store).hostname, urlsplit(store).port
        )
        await asyncio.gather(_copy(asked, ask, DELAY_S), _copy(answered, answer, 0))

    async def serve() -> None:
        await (await asyncio.start_server(join, sock=listener)).serve_forever()

    asyncio.run(serve())


def rate(records: Records) -> float:
    """From the first record on, which leaves the start of Ray Data's loader out."""
    next(records)
    started = time.perf_counter()
    return sum(1 for _ in records) / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="one of your datasets")
    options = parser.parse_args()
    guard_this_process()
    listener = socket.create_server(("127.0.0.1", 0))
    arguments = listener, os.environ["AWS_ENDPOINT_URL"]
    multiprocessing.Process(target=relay, args=arguments, daemon=True).start()
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{listener.getsockname()[1]}"
    settings = Settings.from_environment()
    with connect(settings):
        for kind, frozen in {"features": True, "images": False}.items():
            recipe = load_recipe("cmn-cpu", [f"encoder.frozen={frozen}"])
            dataset = for_training(settings.datasets.open(options.data), recipe)
            plan = prepare(recipe, dataset, settings, Placement(1, 2, 0))
            figures: dict[str, object] = {"reading": kind}
            for name, read in {"in_process": read_ahead, "ray_data": read_with_ray_data}.items():
                figures[name] = rate(read(plan, Schedule(plan, 0, 1), range(1, 3)))
            print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
