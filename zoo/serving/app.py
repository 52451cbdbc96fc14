"""Puts the APIs together, with the page and the routes for operators."""

from pathlib import Path

import prometheus_client
from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import JSONResponse, Response
from starlette.exceptions import HTTPException

from zoo.serving import captions, libretranslate_api, openai_api, tf_serving_api
from zoo.serving.errors import Refusal, as_refusal, error_response
from zoo.serving.guard import Guard
from zoo.serving.service import Service, service_of

router = APIRouter()

_PAGE = Path(__file__).parent / "page"
_PAGE_FILES = {
    "page.css": "text/css",
    "page.js": "text/javascript",
    "microphone.js": "text/javascript",
}


def make_app(service: Service) -> FastAPI:
    # FastAPI's telemetry could record users' text, and its own pages load scripts from elsewhere.
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    app.state.service = service
    app.add_middleware(Guard, service=service)
    app.add_exception_handler(HTTPException, _no_route)
    for api in (openai_api, libretranslate_api, tf_serving_api, captions):
        app.include_router(api.router)
    app.include_router(router)
    return app


async def _no_route(request: Request, error: Exception) -> Response:
    return error_response(as_refusal(error), request.scope["path"])


@router.get("/")
async def page() -> Response:
    return Response((_PAGE / "page.html").read_bytes(), media_type="text/html")


@router.get("/page/{name}")
async def page_file(name: str) -> Response:
    if name not in _PAGE_FILES:
        raise Refusal(404, "Not Found")
    return Response((_PAGE / name).read_bytes(), media_type=_PAGE_FILES[name])


@router.get("/progress/{name}")
async def progress(request: Request, name: str) -> Response:
    """Says how far the request with this `X-Request-Id` has come, from 0 to 1."""
    for job in service_of(request).queue.jobs:
        if job.name == name:
            return JSONResponse({"progress": round(job.progress, 3)})
    return JSONResponse({"progress": None})


@router.get("/health")
async def health(request: Request) -> Response:
    if service_of(request).queue.closing.is_set():
        raise Refusal(503, "the server is shutting down")
    return JSONResponse({"status": "ok"})


@router.get("/metrics")
async def metrics(request: Request) -> Response:
    content = prometheus_client.generate_latest(service_of(request).metrics.registry)
    return Response(content, media_type="text/plain; version=0.0.4")
