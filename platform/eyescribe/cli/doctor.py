"""`doctor`."""

from dataclasses import asdict

import typer

from eyescribe.cli.console import USAGE_ERROR, AsJson, command, open_settings, table


def doctor(as_json: AsJson = False) -> None:
    """Check that every node reaches the storage and MLflow, as training does before it starts."""
    with command(as_json) as output:
        from eyescribe.cluster.capacity import live_nodes, nodes_at_most
        from eyescribe.cluster.connection import connect
        from eyescribe.recipes.schema import Scaling

        settings = open_settings()
        settings.storage.require()
        with connect(settings):
            from eyescribe.cluster.readiness import inspect_nodes, problems_of

            reports = inspect_nodes(settings, gpus=True)
            nodes = nodes_at_most(Scaling()) or live_nodes()
        cpus, gpus = (sum(node.get(key, 0) for node in nodes) for key in ("CPU", "GPU"))
        problems = problems_of(reports)
        rows = [[r.address, r.cpus, r.gpus, "no" if r.problems else "yes"] for r in reports]
        output.show(
            {
                "ready": not problems,
                "nodes": [asdict(report) for report in reports],
                "capacity": {"nodes": len(nodes), "cpus": cpus, "gpus": gpus},
            },
            table(["Node", "CPUs", "GPUs", "Ready"], rows),
            f"At most {len(nodes)} node(s), {cpus:g} CPUs and {gpus:g} GPUs.",
            *(problems or [f"Every node reaches MLflow and {settings.storage}."]),
        )
        if problems:
            raise typer.Exit(USAGE_ERROR)
