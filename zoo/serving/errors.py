"""Turns any error into a reply, in the shape that the route's API gives its errors."""

import json
import logging
import traceback

from starlette.exceptions import HTTPException
from starlette.responses import Response

from zoo._core.errors import UnavailableError, ZooError
from zoo.serving.limits import TooLargeError

logger = logging.getLogger(__name__)


class Refusal(Exception):
    """An error with its HTTP `status`. `parameter` and `code` are for OpenAI's error object."""

    def __init__(
        self, status: int, message: str, parameter: str | None = None, code: str | None = None
    ) -> None:
        # A message may quote a lone surrogate from a request's JSON, which UTF-8 cannot encode.
        super().__init__(message.encode(errors="replace").decode())
        self.status, self.parameter, self.code = status, parameter, code


def as_refusal(error: Exception) -> Refusal:
    """Returns what to tell the client. An error that is our own bug is also logged."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, HTTPException):
        return Refusal(error.status_code, error.detail)
    if isinstance(error, TooLargeError):
        return Refusal(413, str(error))
    if isinstance(error, ZooError):
        return Refusal(503 if isinstance(error, UnavailableError) else 400, str(error))
    # The error's message is left out of the log, since it may quote a user's text.
    frames = "".join(traceback.format_tb(error.__traceback__))
    logger.error(f"a request failed with {type(error).__name__}:\n{frames.rstrip()}")
    return Refusal(500, "the server failed; its log has the traceback")


def openai_error(refusal: Refusal) -> dict[str, object]:
    kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    details = {"param": refusal.parameter, "code": refusal.code}
    return {"error": {"message": str(refusal), "type": kind, **details}}


def error_response(refusal: Refusal, path: str) -> Response:
    is_openai = path.startswith("/v1/audio/") or path == "/v1/models"
    body = openai_error(refusal) if is_openai else {"error": str(refusal)}
    headers = {}
    if refusal.status in (429, 503):
        headers["Retry-After"] = "1"
    if refusal.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return Response(json.dumps(body), refusal.status, headers, "application/json")
