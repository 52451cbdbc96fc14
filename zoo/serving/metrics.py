"""What `/metrics` tells Prometheus. No label comes from a client, so their number is bounded."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)
_ROWS = (1, 2, 4, 8, 16, 32, 64)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "zoo_requests", "Requests that have ended.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "zoo_request_seconds", "Time to answer.", ["route"], registry=registry, buckets=_SECONDS
        )
        self.batch_rows = Histogram(
            "zoo_batch_rows", "Rows in a batch.", ["model"], registry=registry, buckets=_ROWS
        )
        self.jobs = Gauge("zoo_jobs", "Requests that are waiting or running.", registry=registry)
