"""Reads a request's fields from JSON or a form, within a limit of size, and only into memory."""

import asyncio
import json
import urllib.parse
from collections.abc import AsyncGenerator, Iterable
from typing import Any, NamedTuple, Self

import pydantic
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from zoo._core.errors import ZooError, first_line
from zoo.serving.errors import Refusal
from zoo.serving.limits import IDLE_SECONDS, TooLargeError

_MOST_FIELDS = 64


class Upload(NamedTuple):
    name: str
    content: bytes


class Parameters(pydantic.BaseModel):
    """The fields that a route takes. Any other is refused, since we could not honour it."""

    model_config = pydantic.ConfigDict(extra="forbid")

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Self:
        """Checks the `fields`. One that is null or empty counts as missing."""
        given = {name: x for name, x in fields.items() if x not in (None, "", [])}
        try:
            return cls.model_validate(given)
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
        name = str(problem["loc"][0]) if problem["loc"] else None
        messages = {
            "missing": f"missing {name} parameter",
            "extra_forbidden": f"this server does not support the parameter {name!r:.80}",
        }
        message = messages.get(problem["type"], f"{name}: {problem['msg']}")
        raise Refusal(400, f"Invalid request: {message.replace('Value error, ', '')}", name)

    @pydantic.field_validator("file", mode="plain", check_fields=False)
    @classmethod
    def _check_file(cls, value: object) -> Upload:
        if not isinstance(value, Upload):
            raise ValueError("upload the file itself, as multipart/form-data")
        return value


class _InMemoryParser(MultiPartParser):
    spool_max_size = 0  # No limit: by default, a file over 1 MB moves to the disk.


async def read_body(request: Request, most_bytes: int) -> bytes:
    return b"".join([chunk async for chunk in _chunks(request, most_bytes)])


async def read_fields(request: Request, most_bytes: int) -> dict[str, Any]:
    """Returns the fields of the query and the body. A form's `name[]` becomes a list."""
    pairs: list[tuple[str, Any]] = [*_form_pairs(request.scope["query_string"])]
    content_type = request.headers.get("content-type", "").lower()
    if content_type.startswith("multipart/form-data"):
        pairs += await _multipart_pairs(request, most_bytes)
    else:
        body = await read_body(request, most_bytes)
        # `curl -d` labels JSON as a form.
        is_json = "json" in content_type or body.lstrip().startswith(b"{")
        pairs += json_object(body).items() if is_json else _form_pairs(body)
    return _by_name(pairs)


def json_object(content: bytes | str) -> dict[str, Any]:
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ZooError(f"Invalid JSON format: {first_line(error)}") from None
    if not isinstance(fields, dict):
        raise ZooError("Invalid JSON format: the request must be an object")
    return fields


async def _chunks(request: Request, most_bytes: int) -> AsyncGenerator[bytes, None]:
    too_large = f"the request is larger than this server's limit of {most_bytes / 1e6:g} MB"
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise TooLargeError(too_large)
    size, stream = 0, request.stream()
    while True:
        try:
            async with asyncio.timeout(IDLE_SECONDS):
                chunk = await anext(stream, None)
        except TimeoutError:
            raise Refusal(408, f"no more of the request came for {IDLE_SECONDS} s") from None
        if chunk is None:
            return
        size += len(chunk)
        if size > most_bytes:
            raise TooLargeError(too_large)
        yield chunk


def _form_pairs(content: bytes) -> list[tuple[str, str]]:
    try:
        return urllib.parse.parse_qsl(
            content.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MOST_FIELDS
        )
    except UnicodeDecodeError:
        raise ZooError("Invalid request: the form is not UTF-8") from None
    except ValueError:
        raise ZooError(f"Invalid request: the form has over {_MOST_FIELDS} fields") from None


async def _multipart_pairs(request: Request, most_bytes: int) -> list[tuple[str, str | Upload]]:
    chunks = _chunks(request, most_bytes)
    parser = _InMemoryParser(request.headers, chunks, max_files=1, max_fields=_MOST_FIELDS)
    try:
        form = await parser.parse()
    except ZooError:
        raise
    except (MultiPartException, ValueError) as error:  # python-multipart's own are `ValueError`s.
        raise ZooError(f"Invalid request: {getattr(error, 'message', 'damaged form')}") from None
    try:
        return [
            (name, x if isinstance(x, str) else Upload(x.filename or "", await x.read()))
            for name, x in form.multi_items()
        ]
    finally:
        await form.close()


def _by_name(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        name = key.removesuffix("[]")
        if name != key and isinstance(fields.setdefault(name, []), list):
            fields[name].append(value)
        elif name in fields:
            raise Refusal(400, f"Invalid request: {name!r:.80} is given more than once", name)
        else:
            fields[name] = value
    return fields
