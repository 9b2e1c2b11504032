"""One process of `test_ranks.py`: rank.py FOLDER RANK RANKS BACKEND DEVICE."""

import sys
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

from eyescribe_models.step import Stepper, prefetch

# Ranks that disagree on when to meet fail after this long, and do not hang.
PATIENCE = timedelta(minutes=2)


def train(loss, rate, batches, options, device):
    optimizer = torch.optim.SGD(loss.to(device).parameters(), rate)
    stepper = Stepper(loss, optimizer, distributed=True, **options)
    losses = [stepper.step(batch).item() for batch in prefetch(batches, device)]
    return losses, loss.cpu().state_dict(), stepper.scaler.get_scale()


def main(folder, rank, ranks, backend, device):
    torch.set_num_threads(1)
    if backend == "nccl":
        torch.cuda.set_device(device)
    meeting = Path(folder, "meeting").as_uri()
    dist.init_process_group(backend, meeting, PATIENCE, world_size=int(ranks), rank=int(rank))
    runs = torch.load(Path(folder, f"runs-{rank}"), weights_only=False)
    results = {name: train(*run, torch.device(device)) for name, run in runs.items()}
    torch.save(results, Path(folder, f"results-{rank}"))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
