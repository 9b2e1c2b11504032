"""`demo`: the whole path on synthetic data."""

import json
import logging
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import eyescribe
from eyescribe.cli.console import AsJson, Output, command, open_settings
from eyescribe.cli.services import MLFLOW_PORT, SERVE_PORT, curl_example, wait_for_interrupt
from eyescribe.scoring.display import TextTable

if TYPE_CHECKING:
    from eyescribe.settings import Settings

REQUEST_TIMEOUT_S = 120

log = logging.getLogger(__name__)


def demo(
    then_exit: Annotated[bool, typer.Option("--exit", help="Stop the servers at the end.")] = False,
    language: Annotated[Literal["en", "zh"], typer.Option(help="Of the reports.")] = "en",
    as_json: AsJson = False,
) -> None:
    """Generate synthetic scans, sweep, register, evaluate and serve."""
    with command(as_json) as output, ExitStack() as stack:
        import requests

        from eyescribe.api.training import open_for_training, sweep_and_register
        from eyescribe.cluster.connect import connect
        from eyescribe.cluster.local import HOST, free_port
        from eyescribe.recipes.sweep import load_sweep
        from eyescribe.registry.references import default_name

        settings, sweep = open_settings(), load_sweep("demo")
        # Under --json, standard output gets one value, at the end.
        steps = Output(sys.stderr, as_json=False) if as_json else output
        with ThreadPoolExecutor() as pool:  # the scans are drawn while the servers start
            data = f"synthetic-{language}"
            generated = pool.submit(open_for_training, settings, data, sweep.recipe, None)
            stack.enter_context(connect(settings))
            mlflow_url = _mlflow_page(settings, stack)
        dataset = generated.result()
        log.info("Follow the sweep at %s", mlflow_url)
        from eyescribe.training.resume import Unfinished

        swept = sweep_and_register(sweep, dataset, settings, Unfinished.KEEP, None)
        steps.show_result(swept)
        name, bundle = default_name(data, sweep.recipe.name), swept.model

        from eyescribe.serving.access import TOKEN_VARIABLE
        from eyescribe.serving.application import serving
        from eyescribe.serving.options import Service

        candidate = f"{name}@candidate"
        evaluation = eyescribe.evaluate(candidate, data)
        steps.show_result(evaluation)

        service = Service(models=(candidate,))
        url = stack.enter_context(serving(service, HOST, free_port(SERVE_PORT))).url
        entry = dataset.reported("test")[0]
        scan = settings.home / "synthetic-scan.jpg"
        scan.write_bytes(dataset.shards.take("images", [entry.row])[0][0])
        response = requests.post(
            f"{url}/v1/models/{name}/reports",
            files={"image": scan.read_bytes()},
            data={"flow": json.dumps(entry.flow), "eye": entry.eye},
            headers={"Authorization": f"Bearer {os.environ.get(TOKEN_VARIABLE, 'none').strip()}"},
            timeout=REQUEST_TIMEOUT_S,
        )
        response.raise_for_status()
        sample = {"generated": response.json()["report"], "true": entry.report}
        keywords = response.json()["keywords"]
        output.show(
            {
                "model": bundle,
                "synthetic": True,
                "rows": evaluation.rows,
                "sample": sample | {"keywords": keywords, "flow": entry.flow},
                "mlflow": mlflow_url,
                "url": url,
            },
            f"The endpoint's report for the first test scan, {entry.id}:",
            TextTable(["Generated", "True"], [list(sample.values())]),
            f"Its findings, from the scan and its blood flow: {', '.join(keywords)}",
            f"MLflow:   {mlflow_url}",
            f"Page:     {url}",
            curl_example(url, name, str(scan)),
        )
        if not then_exit:
            wait_for_interrupt()


def _mlflow_page(settings: "Settings", stack: ExitStack) -> str:
    """The address of a server that shows our runs, which is started if there is none."""
    from eyescribe.cluster.local import HOST, free_port, mlflow_server, running
    from eyescribe.tracking.client import open_client

    if settings.tracks_over_http:
        return settings.tracking_uri
    if addresses := running(settings):
        return addresses.mlflow
    open_client(settings)
    port = free_port(MLFLOW_PORT)
    stack.enter_context(mlflow_server(settings, port)).wait_until_ready()
    return f"http://{HOST}:{port}"
