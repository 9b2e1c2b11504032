"""Prometheus metrics. No label holds anything that a client chose."""

from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from eyescribe.serving.messages import Report
from eyescribe.serving.releases import Releases

ROUTES = {"reports", "keywords", "corrections", "previews", "models", "metrics", "healthz"}
ROUTES |= {"worklist", "openings", "signatures"}
SECONDS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        own: dict[str, Any] = {"namespace": "eyescribe", "registry": self._registry}
        self._requests = Counter("requests", "Requests answered.", ["route", "status"], **own)
        self._seconds = Histogram(
            "request_seconds", "Time to a successful answer.", ["route"], buckets=SECONDS, **own
        )
        self._drafts = Counter("drafts", "Answers of each version.", ["model", "version"], **own)
        self._warnings = Counter("warnings", "Warnings in answers.", ["model", "code"], **own)
        self._batch_size = Histogram(
            "batch_size", "Of the batch that each answer came from.", buckets=BATCH_SIZES, **own
        )
        self._served = Gauge("model", "1 for each served version.", ["model", "version"], **own)
        self._problems = Gauge("release_problems", "The warnings of /v1/models.", **own)
        self.under_way = Gauge("requests_under_way", "Places of the queue in use.", **own)

    def count_request(self, path: str, status: int, seconds: float) -> None:
        route = last if (last := path.rpartition("/")[2]) in ROUTES else "other"
        self._requests.labels(route, status).inc()
        if status < 300:
            self._seconds.labels(route).observe(seconds)

    def count_draft(self, report: Report, batch_size: int) -> None:
        self._drafts.labels(report.model.name, report.model.version or "").inc()
        self._batch_size.observe(batch_size)
        for caveat in report.caveats:
            self._warnings.labels(report.model.name, caveat.code).inc()

    def exposition(self, releases: Releases) -> bytes:
        self._served.clear()
        for source, _ in releases.by_name.values():
            self._served.labels(source.name, source.version or "").set(1)
        self._problems.set(len(releases.problems))
        return generate_latest(self._registry)
