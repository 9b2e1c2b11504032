"""Closing the runs that a killed command left RUNNING."""

import logging
from functools import partial

from eyescribe.leases import Leases
from eyescribe.settings import Settings

log = logging.getLogger(__name__)


def close_abandoned_runs(settings: Settings) -> None:
    """Their checkpoints stay. What cannot be done now is left for the next command."""
    leases = Leases(settings)
    try:
        settings.storage.require()
        for key, left in leases.abandoned(leases.keys()).items():
            with leases.hold(key, left) as held:
                if held:
                    _close(settings, key)
    except Exception as error:  # a command that needs the storage or MLflow will say so itself
        log.debug(f"Abandoned runs stay open: {error}")


def _close(settings: Settings, key: str) -> None:
    # Seconds to import, and seldom needed.
    from eyescribe.tracking.client import every_result, open_client
    from eyescribe.tracking.layout import LEASE_TAG, OUTCOME_TAG, Outcome

    client = open_client(settings)
    experiments = [e.experiment_id for e in every_result(client.search_experiments)]
    query = f"tags.`{LEASE_TAG}` = '{key}' and attributes.status = 'RUNNING'"
    runs = list(every_result(partial(client.search_runs, experiments, query)))
    for run in runs:
        # The kill may have come between a run's outcome and its status.
        outcome = Outcome(run.data.tags.get(OUTCOME_TAG, Outcome.INTERRUPTED))
        client.set_tag(run.info.run_id, OUTCOME_TAG, outcome.value)
        client.set_terminated(run.info.run_id, outcome.status)
    if runs:
        log.info(f"Closed {len(runs)} run(s) of a command that was killed. It can be resumed.")
