"""A connection to one model on TF Serving's replicas. gRPC balances the requests, and retries."""

import ipaddress
import json
import re
from collections.abc import Mapping

import grpc
import numpy as np

from zoo._core.errors import UnavailableError, ZooError
from zoo._core.validation import check_text
from zoo.inference.served import wire

_ADDRESS = re.compile(r"(?i:grpc)://([^/]+)/([^/?]+)/?(?:\?timeout=([0-9]{1,6}(?:\.[0-9]+)?))?")
_REPLICA = re.compile(r"([\w.-]+|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})", re.ASCII)
_TIMEOUT = 600.0  # seconds for one batch, with its retries
_MOST_BYTES = 2**30  # in one message
_SERVICE = "tensorflow.serving.PredictionService"
# A prediction changes nothing, so it is safe to send again. UNAVAILABLE means that the replica has
# gone or that its queue is full. gRPC allows at most five attempts.
_RETRIES = {
    "maxAttempts": 5,
    "initialBackoff": "0.2s",
    "maxBackoff": "2s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE"],
}
_SERVICE_CONFIG = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "methodConfig": [{"name": [{"service": _SERVICE}], "retryPolicy": _RETRIES}],
}
_CHANNEL_OPTIONS = {
    "grpc.service_config": json.dumps(_SERVICE_CONFIG),
    "grpc.service_config_disable_resolution": 1,  # DNS records must not replace that config.
    "grpc.enable_http_proxy": 0,  # A proxy that is set for downloads must not get users' text.
    "grpc.max_receive_message_length": _MOST_BYTES,
    # gRPC retries only the requests that fit this buffer, and its default is 256 KiB.
    "grpc.per_rpc_retry_buffer_size": _MOST_BYTES,
    "grpc.max_reconnect_backoff_ms": 2000,  # By default, a restarted replica may wait two minutes.
    # This finds a machine that vanished without closing its connection. Servers refuse more pings.
    "grpc.keepalive_time_ms": 300_000,
}


class Client:
    """Sends requests to the model at `address`. Any number of threads may share one.

    Attributes:
        name: the model's name on the server.
        timeout: the default deadline of a request, in seconds.
    """

    def __init__(self, address: str) -> None:
        check_text(address, "the model's address")
        match = _ADDRESS.fullmatch(address)
        if not (match and all(map(_is_replica, match[1].split(",")))):
            raise ZooError(
                f"{address!r:.100} is not an address of the form grpc://HOST:PORT/NAME, "
                "which may end in ?timeout=SECONDS"
            )
        self._replicas, self.name = match[1], match[2]
        self.address = f"grpc://{self._replicas}/{self.name}"
        self.timeout = float(match[3] or _TIMEOUT)
        self._channel = grpc.insecure_channel(_target(match[1]), list(_CHANNEL_OPTIONS.items()))
        self._predict = self._channel.unary_unary(f"/{_SERVICE}/Predict")
        self._given_address = address

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (self._given_address,)  # A copy opens a channel of its own.

    def predict(
        self, signature: str, inputs: Mapping[str, np.ndarray], timeout: float | None = None
    ) -> dict[str, list[bytes]]:
        """Returns the signature's outputs. Raises `UnavailableError` if the server gives none."""
        request = wire.write_request(self.name, signature, inputs)
        timeout = min(timeout or self.timeout, self.timeout)
        try:
            response = self._predict(request, timeout=timeout)
        except grpc.RpcError as error:
            raise UnavailableError(self._explain(error, signature, timeout)) from None
        try:
            return wire.read_response(response, rows=len(next(iter(inputs.values()))))
        except ZooError as error:
            raise self.unreadable(error) from None

    def unreadable(self, cause: object) -> UnavailableError:
        return UnavailableError(f"cannot read the reply from {self.address}: {cause}")

    def _explain(self, error: grpc.RpcError, signature: str, timeout: float) -> str:
        code, details = error.code(), error.details() or ""
        said = f"{details!r:.240}"  # `repr` escapes line breaks and control characters.
        if code == grpc.StatusCode.UNAVAILABLE:
            return (
                f"TF Serving at {self._replicas} is down or overloaded; check that it runs, and "
                f"that this is its gRPC port (usually 8500). gRPC says {said}"
            )
        if code == grpc.StatusCode.DEADLINE_EXCEEDED:
            advice = "give a smaller --batch_size, or end the address in a longer ?timeout=SECONDS"
            if signature == wire.SETTINGS:
                advice = "check that its server runs"
            return f"{self.address} did not answer within {timeout:g} s; {advice}"
        if code == grpc.StatusCode.NOT_FOUND:
            return f"{self._replicas} serves no model named {self.name}; see its models.config"
        if f'"{signature}" not found' in details and signature == wire.SETTINGS:
            return (
                f"{self.address} cannot run as a model here: it is too old, or not one of ours; "
                "export it again with `zoo export`"
            )
        return f"{self.address} failed with {code.name}: {said}"


def _is_replica(text: str) -> bool:
    match = _REPLICA.fullmatch(text)
    return bool(match and 0 < int(match[2]) < 2**16)


def _target(replicas: str) -> str:
    """Returns gRPC's name for the replicas: all the addresses of one host, or those of a list."""
    if "," not in replicas:
        return f"dns:///{replicas}"
    try:
        for replica in replicas.split(","):
            ipaddress.IPv4Address(replica.rpartition(":")[0])
    except ValueError:
        raise ZooError(
            f"list replicas by their IPv4 addresses, not as {replicas}; "
            "or give one host name that resolves to them all"
        ) from None
    return f"ipv4:{replicas}"
