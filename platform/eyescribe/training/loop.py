"""The one training loop. Every Ray Train worker runs it."""

import time
from collections.abc import Callable

from eyescribe.training.checkpoints import restore_state, save_best, save_state
from eyescribe.training.feed import Feed
from eyescribe.training.job import Best, Epoch, Job
from eyescribe.training.worker import Worker
from eyescribe_data.storage import Location


def train(job: Job, folder: Location, publish: Callable[[Epoch], bool]) -> None:
    """Rank 0 calls `publish` after each epoch, and stops if it answers False.

    After a restart, the last finished epoch is published again.
    """
    worker, settings = Worker(job), job.recipe.train
    leads, value = worker.rank == 0, job.objective.of

    def goes_on(epoch: Epoch) -> bool:
        return worker.gather(leads and publish(epoch))[0] and not job.ends_with(epoch)

    epoch = restore_state(worker)
    if epoch and not goes_on(epoch):
        return
    numbers = range(epoch.number + 1 if epoch else 1, settings.epochs + 1)
    feed = Feed(job, worker.schedule, numbers)

    for number in numbers:
        started = time.monotonic()
        loss = worker.train_epoch(number, feed)
        with worker.as_delivered():
            answers = worker.validate(feed)
        # Corpus scores are not means of shards' scores, so rank 0 scores all the answers.
        judged, samples = worker.task.judge(answers) if leads else (None, {})
        validation = worker.gather(judged)[0]

        previous = best = epoch.best if epoch else None
        if best is None or value(validation.scores) > value(best.validation.scores):
            best = Best(number, validation, folder / f"best-{number}")
            if leads:
                with worker.as_delivered():
                    save_best(worker, best.folder, samples)
        epoch = Epoch(
            number=number,
            train_loss=loss,
            learning_rate=worker.optimizer.param_groups[0]["lr"],
            seconds=time.monotonic() - started,
            validation=validation,
            best=best,
        )
        save_state(worker, epoch)
        if not goes_on(epoch):
            return
        if leads and previous and previous != best:
            previous.folder.delete_folder()
