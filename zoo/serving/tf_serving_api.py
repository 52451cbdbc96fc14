"""TF Serving's REST API: a model's status, and `:predict` in row or column form."""

import base64
import re
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response

from zoo._core.errors import ZooError
from zoo.serving.errors import Refusal
from zoo.serving.fields import json_object, read_body
from zoo.serving.jobs import run_for
from zoo.serving.limits import MOST_TEXTS, Limits
from zoo.serving.openai_api import model_record
from zoo.serving.service import Service, service_of
from zoo.serving.signatures import DEFAULT, Row, signatures

router = APIRouter()

_VERSION = "1"  # A loaded model has no other.
_SERVABLE = re.compile(r"(?P<name>.*?)(?:/(?:versions|labels)/(?P<version>[^/]+))?", re.DOTALL)


@router.get("/v1/models/{servable:path}")
async def status(request: Request, servable: str) -> Response:
    """OpenAI's API has this route too, so the reply has the fields of both."""
    service = service_of(request)
    if servable.endswith("/metadata"):
        raise Refusal(404, "this server has no graph, and so no metadata")
    name = _find(service, servable)
    no_error = {"error_code": "OK", "error_message": ""}
    version = {"version": _VERSION, "state": "AVAILABLE", "status": no_error}
    return JSONResponse({"model_version_status": [version]} | model_record(service, name))


@router.post("/v1/models/{servable:path}:predict")
async def predict(request: Request, servable: str) -> Response:
    service = service_of(request)
    pipeline = service.pipelines[_find(service, servable)]
    body = await read_body(request, service.limits.upload_bytes)
    return await run_for(request, _predict, pipeline, body, service.limits)


def _find(service: Service, servable: str) -> str:
    match = _SERVABLE.fullmatch(servable)
    assert match  # The pattern matches any text.
    name, version = match["name"], match["version"]
    if (found := service.find(name)) and version in (None, _VERSION):
        return found
    wanted = f"Specific({name}, {version})" if version else f"Latest({name})"
    raise Refusal(404, f"Servable not found for request: {wanted}")


def _predict(pipeline: Any, body: bytes, limits: Limits) -> Response:
    fields = json_object(body)
    name = fields.pop("signature_name", None) or DEFAULT
    available = signatures(pipeline, limits)
    if not (isinstance(name, str) and name in available):
        raise ZooError(
            f'Serving signature name: "{name!s:.80}" not found in signature def; '
            f"this server has {', '.join(available)}"
        )
    if list(fields) not in (["instances"], ["inputs"]):
        raise ZooError("give either 'instances' or 'inputs', and besides only 'signature_name'")
    inputs, answer = available[name]
    by_row = "instances" in fields
    rows = (
        _from_rows(fields["instances"], inputs)
        if by_row
        else _from_columns(fields["inputs"], inputs)
    )
    if not 0 < len(rows) <= MOST_TEXTS:
        raise ZooError(f"a request must have 1 to {MOST_TEXTS} rows")
    outputs = answer([_decoded(row, inputs) for row in rows])
    if by_row:
        return JSONResponse({"predictions": outputs})
    return JSONResponse({"outputs": {key: [row[key] for row in outputs] for key in outputs[0]}})


def _named(value: object, inputs: dict[str, type]) -> dict[str, Any]:
    """Returns the values by input. A signature's only input need not be named."""
    is_named = isinstance(value, dict) and list(value) != ["b64"]
    named: Any = value if is_named else {next(iter(inputs)): value}
    if named.keys() != inputs.keys():
        raise ZooError(f"this signature's inputs are {', '.join(inputs)}")
    return named


def _from_rows(instances: object, inputs: dict[str, type]) -> list[Row]:
    if not isinstance(instances, list):
        raise ZooError("'instances' must be a list")
    return [_named(instance, inputs) for instance in instances[: MOST_TEXTS + 1]]


def _from_columns(given: object, inputs: dict[str, type]) -> list[Row]:
    columns = _named(given, inputs)
    sizes = {len(x) if isinstance(x, list) else -1 for x in columns.values()}
    if len(sizes) > 1 or -1 in sizes:
        raise ZooError("each of the 'inputs' must be a list, and all of one length")
    return [{name: x[i] for name, x in columns.items()} for i in range(min(*sizes, MOST_TEXTS + 1))]


def _decoded(row: Row, inputs: dict[str, type]) -> Row:
    """Checks a row's types. As in TensorFlow, a string is bytes, so none is taken for a path."""
    decoded = {}
    for name, value in row.items():
        if isinstance(value, str):
            value = value.encode(errors="surrogatepass")
        elif isinstance(value, dict) and list(value) == ["b64"]:
            try:
                value = base64.b64decode("".join(value["b64"].split()), validate=True)
            except (ValueError, AttributeError):
                raise ZooError(f"{name} is not valid base64") from None
        if not isinstance(value, inputs[name]):
            wanted = {bytes: 'a string or {"b64": ...}', int: "a whole number", list: "a list"}
            raise ZooError(f"each row's {name} must be {wanted[inputs[name]]}")
        decoded[name] = value
    return decoded
