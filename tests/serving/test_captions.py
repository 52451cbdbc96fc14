import json

import pytest
from websockets.sync.client import connect


def session(server, *messages):
    """Sends the messages, and returns the server's events and its close code."""
    events = []
    with connect(server.live_url, proxy=None) as socket:
        for message in messages:
            socket.send(json.dumps(message) if isinstance(message, dict) else message)
        while not events or events[-1]["type"] not in ("done", "error"):
            events.append(json.loads(socket.recv(120)))
        with pytest.raises(Exception, match="received") as closed:
            socket.recv(120)
    return events, closed.value.rcvd.code


def test_words_come_before_the_audio_ends(server, an4, speech):
    content, live = speech.tobytes(), an4.live()
    expected = [x.text for x in live.feed(speech) + live.finish()]
    with connect(server.live_url, proxy=None) as socket:
        socket.send(json.dumps({"model": "an4"}))
        for start in range(0, len(content), 3201):  # Blocks may end in the middle of a sample.
            socket.send(content[start : start + 3201])
        events = [json.loads(socket.recv(120))]
        while events[-1]["type"] != "segment":
            events.append(json.loads(socket.recv(120)))
        socket.send(json.dumps({"type": "finish"}))
        events += map(json.loads, socket)
    segments = [x for x in events if x["type"] == "segment"]
    assert events[0] == {"type": "ready"}
    assert events[-1] == {"type": "done", "text": " ".join(expected)}
    assert "".join(x["delta"] for x in segments) == events[-1]["text"] != ""
    assert 0 < segments[0]["words"][0]["start"] < segments[-1]["end"] < len(speech) / 16_000


@pytest.mark.parametrize(
    ("messages", "error"),
    [
        ([b"\0\0"], "send the settings in the first message"),
        (["{"], "Invalid JSON"),
        ([{"model": "nllb"}], "no model 'nllb' is loaded to transcribe"),
        ([{"model": "an4", "sample_rate": 0}], "sample_rate"),
        ([{"model": "an4", "channels": 2}], "does not support the parameter 'channels'"),
        ([{"model": "an4"}, {"type": "pause"}], "send only audio"),
        ([{"model": "an4", "sample_rate": 1000}, bytes(122_000)], "limit of 1 minutes"),
    ],
)
def test_a_mistake_is_named(server, messages, error):
    events, code = session(server, *messages)
    assert error in events[-1]["message"]
    assert code == 1008
