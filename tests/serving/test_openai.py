"""OpenAI's own client, which here checks each reply against its schema."""

import io
import json

import openai
import pytest
import soundfile
from openai.types.audio import TranscriptionVerbose, TranslationVerbose

import zoo
from tests.serving.servers import CHECKPOINTS
from zoo.serving.openai_api import _header


@pytest.fixture(scope="module")
def client(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0)


@pytest.fixture
def create(client, wav):
    def run(**fields):
        return client.audio.transcriptions.create(**{"model": "an4", "file": wav} | fields)

    return run


def test_each_format_is_what_the_pipeline_gives(create, an4, wav):
    (expected,) = an4.transcribe(wav, timestamps=True)
    assert len(expected.segments) == 3
    assert create().text == an4(wav)
    assert create(response_format="text", temperature=0) == an4(wav) + "\n"
    assert create(response_format="srt") == expected.to_srt()
    assert create(response_format="vtt") == expected.to_vtt()


def test_verbose_json_has_the_times_of_segments_and_words(create, wav):
    wav = wav[:96_044]  # three seconds, and a warning that it is cut short
    (expected,) = zoo.load(CHECKPOINTS / "whisper").transcribe(wav, language="de", timestamps=True)
    given = {"file": wav, "model": "whisper-1", "language": "de", "response_format": "verbose_json"}
    reply = create(**given, timestamp_granularities=["word", "segment"])
    TranscriptionVerbose.model_validate(reply.to_dict(), strict=True)
    assert (reply.language, reply.duration) == ("german", 3.0)
    assert [(x.start, x.end) for x in reply.segments] == [
        (x.start, x.end) for x in expected.segments
    ]
    words = [(x.text, x.start, x.end) for segment in expected.segments for x in segment.words]
    assert [(x.word, x.start, x.end) for x in reply.words] == words != []
    assert reply.warnings == expected.warnings


@pytest.mark.filterwarnings("ignore:deprecated")  # The client says so of this route.
def test_translations_take_a_prompt(client, wav):
    wav = wav[:96_000]  # Random weights write nonsense, which takes many retries.
    transcriber = zoo.load(CHECKPOINTS / "whisper", task="translate")
    reply = client.audio.translations.create(
        model="whisper-1", file=wav, prompt="Ada", response_format="verbose_json"
    )
    TranslationVerbose.model_validate(reply.to_dict(), strict=True)
    assert reply.language == "english"
    assert reply.text == transcriber(wav, prompt="Ada") != transcriber(wav)


def test_a_stream_adds_up_to_the_text(create, an4, wav):
    *deltas, done = create(stream=True)
    assert [x.type for x in deltas] == ["transcript.text.delta"] * 3
    assert done.type == "transcript.text.done"
    assert "".join(x.delta for x in deltas) == done.text == an4(wav)


def test_an_mp3_at_another_rate(create, an4, speech):
    soundfile.write(file := io.BytesIO(), speech.repeat(2), 32_000, format="MP3")
    assert create(file=file.getvalue()).text == an4(file.getvalue()) != ""


def test_a_warning_reaches_the_client_in_each_format(server, create, wav):
    cut = wav[: len(wav) // 4]
    reply = create(file=cut)
    (warning,) = reply.warnings
    assert "cut short" in warning and reply.damaged
    assert list(create(file=cut, stream=True))[-1].warnings == [warning]
    assert json.loads(server.transcribe(cut, response_format="srt").headers["X-Warnings"]) == [
        warning
    ]


def test_a_header_counts_the_warnings_that_do_not_fit():
    header = _header(["größer\r\n"] * 1000)
    *shown, last = json.loads(header)
    assert header.isascii() and header.isprintable() and len(header) < 3200
    assert last.startswith(f"and {1000 - len(shown)} more")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"response_format": "diarized_json"}, "response_format"),
        ({"include": ["logprobs"]}, "does not support the parameter 'include'"),
        ({"chunking_strategy": {"type": "server_vad"}}, "chunking_strategy"),
        ({"timestamp_granularities": ["word"]}, "needs the response_format verbose_json"),
        ({"stream": True, "response_format": "srt"}, "stream needs"),
        ({"temperature": 2}, "temperature"),
        ({"prompt": "Ada"}, "prompt does not apply"),
        ({"model": "whisper-1", "language": "xx", "stream": True}, "unknown language"),
        ({"file": b"Not a sound."}, "neither audio nor video"),
    ],
)
def test_what_cannot_be_honoured_is_refused(create, fields, message):
    with pytest.raises(openai.BadRequestError) as caught:
        create(**fields)
    assert message in caught.value.body["message"]
    assert caught.value.type == "invalid_request_error"


@pytest.mark.parametrize(
    "model", ["multi30k-en-de", "multi30k-en-de-ctc", str(CHECKPOINTS / "wav2vec2")]
)
def test_only_a_loaded_speech_model_can_be_named(create, model):
    with pytest.raises(openai.NotFoundError, match="this server has an4, whisper-1") as caught:
        create(model=model)
    assert (caught.value.code, caught.value.param) == ("model_not_found", "model")


def test_models(client):
    assert [x.id for x in client.models.list()] == ["multi30k-en-de", "an4", "whisper-1", "nllb"]
    openai.types.Model.model_validate(client.models.retrieve("an4").to_dict(), strict=True)
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("other")
