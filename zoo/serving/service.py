"""The state that all routes share: the loaded models, the limits, the queue and the API key."""

import hmac
import time
from collections.abc import Mapping
from typing import Any

from starlette.requests import HTTPConnection

from zoo.serving.batching import SharedEngine
from zoo.serving.downloads import Downloads
from zoo.serving.errors import Refusal
from zoo.serving.jobs import JobQueue
from zoo.serving.languages import Translators
from zoo.serving.limits import Limits
from zoo.serving.metrics import Metrics


def short_name(name: str) -> str:
    """Returns a Hub id without its owner, since TF Serving's names have no slash."""
    return name.rpartition("/")[2]


class Service:
    """Takes over the `pipelines`, by name: from now on they can be called only inside a job."""

    def __init__(
        self, pipelines: Mapping[str, Any], limits: Limits, api_key: str | None = None
    ) -> None:
        self.pipelines, self.limits = dict(pipelines), limits
        self.has_key, self._api_key = api_key is not None, (api_key or "").encode()
        self.started = int(time.time())
        self.queue = JobQueue(limits.max_requests)
        self.downloads = Downloads(4 * limits.upload_bytes)
        self.translators = Translators(self.pipelines)
        self.metrics = Metrics()
        self.metrics.jobs.set_function(lambda: len(self.queue.jobs))
        for name, pipeline in self.pipelines.items():
            pipeline.original = None  # Switching to Keras would replace the shared engine.
            on_batch = self.metrics.batch_rows.labels(name).observe
            pipeline.engine = SharedEngine(pipeline.engine, on_batch)

    def find(self, name: str) -> str | None:
        """Returns the full name of a loaded model. A request can never load another."""
        return next((known for known in self.pipelines if name in (known, short_name(known))), None)

    def pipeline(self, name: str, verb: str) -> Any:
        """Returns the model of this name, or raises `Refusal` unless it is one for `verb`."""
        suitable = [known for known, loaded in self.pipelines.items() if loaded.verb == verb]
        if (found := self.find(name)) not in suitable:
            choices = ", ".join(suitable) or "none"
            message = f"no model {name!r:.80} is loaded to {verb}; this server has {choices}"
            raise Refusal(404, message, "model", "model_not_found")
        return self.pipelines[found]

    def is_authorized(self, connection: HTTPConnection, key_in_body: object = None) -> bool:
        if not self.has_key:
            return True
        scheme, _, token = connection.headers.get("authorization", "").partition(" ")
        offered = [token.strip() if scheme.lower() == "bearer" else None, key_in_body]
        return any(
            isinstance(key, str)
            and hmac.compare_digest(key.encode(errors="replace"), self._api_key)
            for key in offered
        )


def service_of(connection: HTTPConnection) -> Service:
    return connection.app.state.service
