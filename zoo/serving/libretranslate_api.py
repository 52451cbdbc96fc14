"""LibreTranslate's API: texts, HTML and files, the languages, and their detection."""

import codecs
import re
import urllib.parse
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple, TypeVar

import pydantic
from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response

from zoo._core.errors import ZooError
from zoo.inference import formats
from zoo.inference.formats import translating
from zoo.inference.formats.base import Context
from zoo.serving.downloads import KEPT_SECONDS
from zoo.serving.errors import Refusal
from zoo.serving.fields import Parameters, Upload, read_fields
from zoo.serving.jobs import run_for
from zoo.serving.languages import SURE, Guess, Route, identify, language_name
from zoo.serving.limits import MOST_TEXTS, TEXT_BYTES
from zoo.serving.service import Service, service_of

router = APIRouter()

_FILE_FORMATS = {".txt": "text"} | {
    ending: name for name, (_, endings) in formats.FORMATS.items() for ending in endings
}
_UNCHANGED = "it is in the target language already, so it was left as it was"


class DetectParameters(Parameters):
    q: str | list[str]

    @property
    def texts(self) -> list[str]:
        return [self.q] if isinstance(self.q, str) else self.q


class PairParameters(Parameters):
    source: str
    target: str
    model: str | None = None  # our own, to choose among several models for one pair


class TextParameters(PairParameters, DetectParameters):
    format: Literal["text", "html"] = "text"
    alternatives: int = pydantic.Field(0, ge=0, le=10)


class FileParameters(PairParameters):
    file: Upload
    format: str | None = None  # our own, as for `zoo translate`


Given = TypeVar("Given", bound=Parameters)


class _Answer(NamedTuple):
    text: str
    alternatives: list[str]
    warnings: list[str]


@router.post("/translate")
async def translate(request: Request) -> Response:
    given = await _read(request, TextParameters, TEXT_BYTES)
    if len(given.texts) > MOST_TEXTS:
        raise ZooError(f"Invalid request: q has more than {MOST_TEXTS} texts")
    if given.alternatives and given.format == "html":
        raise ZooError("Invalid request: alternatives do not apply to html")
    return JSONResponse(await run_for(request, _translate_texts, service_of(request), given))


@router.post("/translate_file")
async def translate_file(request: Request) -> Response:
    service = service_of(request)
    given = await _read(request, FileParameters, service.limits.upload_bytes)
    content, body = await run_for(request, _translate_file, service, given)
    path = PurePosixPath(re.sub(r"[^\w. ()-]", "_", re.split(r"[/\\]", given.file.name)[-1]))
    name = f"{path.stem[:100]}_{service.translators.code(given.target)}{path.suffix[:20]}"
    token = service.downloads.add(name, content)
    link = f"{request.base_url}download_file/{token}/{urllib.parse.quote(name)}"
    return JSONResponse({"translatedFileUrl": link} | body)


@router.get("/download_file/{token}/{name}")
async def download_file(request: Request, token: str) -> Response:
    if not (file := service_of(request).downloads.fetch(token)):
        minutes = KEPT_SECONDS // 60
        raise Refusal(404, f"no such file; a translation is kept for at most {minutes} minutes")
    # Never shown in place: a user's HTML could run its scripts as our own page.
    disposition = f"attachment; filename*=UTF-8''{urllib.parse.quote(file.name)}"
    headers = {"Content-Disposition": disposition}
    return Response(file.content, headers=headers, media_type="application/octet-stream")


@router.post("/detect")
async def detect(request: Request) -> Response:
    given = await _read(request, DetectParameters, TEXT_BYTES)
    expected = service_of(request).translators.codes
    guess = await run_for(request, identify, "\n".join(given.texts), expected)
    return JSONResponse([_detected(guess)])


@router.get("/languages")
async def languages(request: Request) -> Response:
    translators = service_of(request).translators
    return JSONResponse(
        [_language(x) | {"targets": translators.targets(x)} for x in translators.codes]
    )


@router.get("/frontend/settings")
async def settings(request: Request) -> Response:
    """LibreTranslate's apps read this first, and so does our page."""
    service = service_of(request)
    translators = service.translators
    sources = [code for code in translators.codes if translators.targets(code)]
    source = "en" if "en" in sources or not sources else sources[0]
    target = next(iter(translators.targets(source)), source)
    return JSONResponse(
        {
            "apiKeys": service.has_key,
            "keyRequired": service.has_key,
            "charLimit": -1,  # Our limit is in bytes.
            "frontendTimeout": 500,
            "suggestions": False,
            "filesTranslation": True,
            "supportedFilesFormat": list(_FILE_FORMATS),
            "language": {"source": _language(source), "target": _language(target)},
        }
    )


async def _read(request: Request, parameters: type[Given], most_bytes: int) -> Given:
    fields = await read_fields(request, most_bytes)
    key = fields.pop("api_key", None)
    if not service_of(request).is_authorized(request, key):
        if key or "authorization" in request.headers:
            raise Refusal(403, "Invalid API key")
        raise Refusal(400, "this server needs an API key; send it as api_key")
    return parameters.of(fields)


def _translate_texts(service: Service, given: TextParameters) -> dict[str, Any]:
    texts, is_html = given.texts, given.format == "html"
    prose = (_prose(_as_file(text), "html") if is_html else text for text in texts)
    guesses = _sources(service, given, prose) or [_stated(service, given)] * len(texts)
    routes = {x.language: _route(service, given, x.language) for x in guesses}
    answers: dict[int, _Answer] = {}
    for source, route in routes.items():
        indices = [i for i, guess in enumerate(guesses) if guess.language == source]
        answers.update(
            zip(indices, _answers(route, [texts[i] for i in indices], given), strict=True)
        )
    ordered = [answers[i] for i in range(len(texts))]
    columns: dict[str, list[Any]] = {"translatedText": [x.text for x in ordered]}
    if _is_auto(given):
        columns["detectedLanguage"] = list(map(_detected, guesses))
    if given.alternatives:
        columns["alternatives"] = [x.alternatives for x in ordered]
    warnings = [_doubts(guess) + x.warnings for guess, x in zip(guesses, ordered, strict=True)]
    if any(warnings):
        columns["warnings"] = warnings
    return {name: x[0] for name, x in columns.items()} if isinstance(given.q, str) else columns


def _answers(route: Route | None, texts: list[str], given: TextParameters) -> Iterable[_Answer]:
    if route is None:
        yield from (_Answer(text, [], [_UNCHANGED]) for text in texts)
    elif given.format == "html":
        for text in texts:
            result = route.translator.translate_file(_as_file(text), format="html", **route.options)
            warnings = [*result.warnings, *result.untranslated]
            yield _Answer(result.content.decode("utf-8-sig"), [], warnings)
    else:
        n_best = given.alternatives + 1 if given.alternatives else None
        for best, *others in route.translator.stream(texts, n_best=n_best, **route.options):
            alternatives = dict.fromkeys(x.text for x in others if x.text != best.text)
            yield _Answer(best.text, list(alternatives), list(best.warnings))


def _translate_file(service: Service, given: FileParameters) -> tuple[bytes, dict[str, Any]]:
    """Returns the translated file, and the fields that go with its link."""
    name, content = given.file
    by_name = _FILE_FORMATS.get(PurePosixPath(name.lower()).suffix)
    if not (given.format or by_name):
        endings = " ".join(_FILE_FORMATS)
        raise ZooError(f"Invalid request: file format not supported; the formats are {endings}")
    file_format = formats.format_of(name, given.format or by_name)
    service.limits.check_document(content, file_format)
    prose = (_prose(x, file_format) for x in [content])
    (guess,) = _sources(service, given, prose) or [_stated(service, given)]
    body: dict[str, Any] = {"detectedLanguage": _detected(guess)} if _is_auto(given) else {}
    warnings = _doubts(guess)
    if route := _route(service, given, guess.language):
        result = route.translator.translate_file(content, format=file_format, **route.options)
        content = result.content
        warnings += [*result.warnings, *result.untranslated]
    else:
        warnings.append(_UNCHANGED)
    return content, body | ({"warnings": warnings} if warnings else {})


def _is_auto(given: PairParameters) -> bool:
    return given.source.lower() == "auto"


def _stated(service: Service, given: PairParameters) -> Guess:
    return Guess(service.translators.code(given.source), 1.0)


def _sources(service: Service, given: PairParameters, prose: Iterable[str]) -> list[Guess]:
    """Returns the language of each text, or nothing unless the source is `auto`. A text that is too
    short to tell takes the language of them all."""
    if not _is_auto(given):
        return []
    texts = list(prose)
    target = service.translators.code(given.target)
    expected = service.translators.sources(target)
    overall = identify("\n".join(texts), expected, target)
    guesses = (identify(text, expected, target) for text in texts)
    return [guess if guess.probability >= SURE else overall for guess in guesses]


def _route(service: Service, given: PairParameters, source: str) -> Route | None:
    """Returns None if there is nothing to translate, since `source` is the target language."""
    target = service.translators.code(given.target)
    translator = service.pipeline(given.model, "translate") if given.model else None
    return None if source == target else service.translators.route(source, target, translator)


def _doubts(guess: Guess) -> list[str]:
    if guess.probability >= SURE:
        return []
    return [f"its language is unclear, and was taken to be {language_name(guess.language)}"]


def _as_file(html: str) -> bytes:
    """Encodes a page. The BOM overrules any other charset that the page declares."""
    return codecs.BOM_UTF8 + html.removeprefix("\ufeff").encode()


def _prose(content: bytes, file_format: str) -> str:
    """Returns a document's prose, since its markup would look like English."""
    pieces = translating.parse(content, Context("the document", file_format)).pieces
    return " ".join(part for piece in pieces for part in piece.parts if isinstance(part, str))


def _detected(guess: Guess) -> dict[str, object]:
    return {"confidence": round(100 * guess.probability, 1), "language": guess.language}


def _language(code: str) -> dict[str, object]:
    return {"code": code, "name": language_name(code)}
