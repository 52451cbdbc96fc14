import html
import random
import re

import pysubs2
import pytest

from tests.formats.support import marked, translate
from zoo import ZooError
from zoo.inference.formats import subtitles
from zoo.inference.formats.base import Context
from zoo.inference.subtitles import Layout
from zoo.inference.text.markup import HIDDEN

ROLLING = """WEBVTT
Kind: captions

00:00:00.000 --> 00:00:02.000 align:start position:0%
\x20
today<00:00:00.300><c> we</c><00:00:00.500><c> bake</c>

00:00:02.000 --> 00:00:02.010 align:start position:0%
today we bake
\x20

00:00:02.010 --> 00:00:04.000 align:start position:0%
today we bake
a<00:00:02.500><c> large</c><00:00:03.000><c> cake</c>

00:00:04.000 --> 00:00:06.000 align:start position:0%
a large cake
and<00:00:04.500><c> eat</c>
"""
ASS_HEADER = """[Script Info]
; a comment
Title: A cat
ScriptType: v4.00+

[V4+ Styles]
Format: Name, Fontname, Fontsize
Style: Main,Arial,20

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
"""


def document(format, *texts, step=1):
    """A file with a cue of one second for each text."""
    cues = []
    for number, text in enumerate(texts, 1):
        start, end = (f"0:00:{number * step + x:02}" for x in (0, 1))
        if format == "ass":
            text = text.replace("\n", "\\N")
            cues.append(f"Dialogue: 0,{start}.00,{end}.00,Main,,0,0,0,,{text}\n")
        else:
            times = f"0{start}.000 --> 0{end}.000"
            cues.append(f"{number}\n{times.replace('.', ',') if format == 'srt' else times}\n")
            cues.append(f"{text}\n\n")
    return {"srt": "", "vtt": "WEBVTT\n\n", "ass": ASS_HEADER}[format] + "".join(cues)


def sentences(source, format):
    seen = []
    translate(source, format, lambda text: seen.append(re.sub(HIDDEN, "^", text)) or text)
    return seen


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["A cat", "sat. A bat", "sat."], ["A cat sat.", "A bat sat."]),
        (["<i>A cat</i>\n<i>sat</i>", "<i>there.</i>"], ["A cat sat there."]),
        (["- A cat\n- A bat", "ANN: A rat"], ["A cat", "A bat", "A rat"]),
        (["<v Ann>A cat", "<v Ann>sat", "<v Bob>A bat"], ["A cat sat", "A bat"]),
        (["A cat", "[music]", "♪ a bat ♪"], ["A cat", "[music]", "a bat"]),
        (["<b>A cat. A bat</b> sat."], ["^A cat. A bat^ sat."]),
        (["A cat", "A cat", "sat."], ["A cat sat."]),
        (["See www.AllCats.org now."], ["See www.AllCats.org now."]),
        (["Cats &amp; bats"], ["Cats & bats"]),
    ],
)
def test_the_model_gets_whole_sentences_of_one_speaker(texts, expected):
    assert sentences(document("vtt", *texts), "vtt") == expected


def test_a_pause_or_a_great_length_ends_a_sentence():
    assert sentences(document("srt", "A cat", "sat", step=7), "srt") == ["A cat", "sat"]
    texts = [f"and then cat number {i} sat on the mat" for i in range(30)]
    found = sentences(document("srt", *texts), "srt")
    assert " ".join(found) == " ".join(texts)
    assert 300 < max(map(len, found)) < 350


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Ja gut, eine Katze sitzt", ["Ja gut,", "eine Katze sitzt"]),
        ("Katzensitz", ["Katzensitz", "Katzensitz"]),
    ],
)
def test_a_sentence_is_shared_among_its_cues(answer, expected):
    result = translate(document("srt", "Well then a", "cat sits"), "srt", lambda _: answer)
    assert result.content.decode() == document("srt", *expected)


def test_tags_that_come_to_span_two_cues_are_closed_in_each():
    def change(text):
        opener, closer = re.findall(HIDDEN, text)
        return f"eins {opener}zwei drei{closer} vier"

    result = translate(document("srt", "one <b>two</b>", "and more"), "srt", change)
    assert result.content.decode() == document("srt", "eins <b>zwei</b>", "<b>drei</b> vier")


def test_lines_are_wrapped_and_a_cue_with_too_many_is_named():
    source = document("srt", "A cat sat and a bat sat.")
    result = translate(source, "srt", layout=Layout(max_line_width=9))
    assert result.content.decode() == document("srt", "A cät\nsät änd ä\nbät sät.")
    assert result.warnings == ["file:2: this cue now needs 3 lines"]


def test_rolling_captions_are_translated_once_and_keep_their_word_times():
    assert sentences(ROLLING, "vtt") == ["today we bake a large cake and eat"]
    expected = re.sub(r"(?m)^[a-z].*", lambda line: marked(line[0]), ROLLING)
    assert translate(ROLLING, "vtt") == (expected.encode(), [], [])


@pytest.mark.parametrize("words", [3, 5, 8, 20])
def test_word_times_stay_in_their_cues_however_many_words_there_are(words):
    answer = " ".join(f"w{i}" for i in range(words))
    output = translate(ROLLING, "vtt", lambda _: answer).content.decode()
    assert re.findall(r"[\d:]+\.\d+|</?c>", output) == re.findall(r"[\d:]+\.\d+|</?c>", ROLLING)
    lines = re.findall(r"(?m)^w\d.*", re.sub("<.*?>", "", output))
    assert lines[0] == lines[1] == lines[2]
    assert " ".join(dict.fromkeys(lines)) == answer


def test_webvtt_text_that_a_blank_line_cuts_off_is_named():
    result = translate(document("vtt", "A cat\n\nsat\n\nNOTE a note", "A bat"), "vtt")
    assert [warning[:30] for warning in result.warnings] == ["file:7: this text is in no cue"]


def test_signs_that_are_not_tags_stay_as_they_are():
    source = document("srt", "A cat <3 </ b> &amp; {x} 1 -> 2")
    assert translate(source, "srt").content.decode() == source.replace("cat", "cät")


def test_a_line_that_is_shown_again_keeps_its_own_highlight():
    source = document("srt", "<u>A</u> cat sat", "A <u>cat</u> sat", "A cat <u>sat</u>")
    assert len(sentences(source, "srt")) == 1
    assert translate(source, "srt").content.decode() == marked(source)


def test_ass_keeps_its_overrides_drawings_comments_and_line_breaks():
    expected = document(
        "ass",
        r"{\an8\fad(100,200)}A {\i1}cät{\i0} sät,\Nänd ä\hbät sät.",
        r"{\p1}m 0 0 l 9 9 b 1 2 3 4 5 6{\p0}",
        r"{\pos(1,2)}Cäts\N\NBäts{a note}",
        r"{\k20}Cäts {\k30}änd {\kf40}bäts.",
        r"{\c&HFF&}A cät{\r} sät {\blur2}fär äwäy.",
    )
    expected += "Comment: 0,0:00:09.00,0:00:10.00,Main,,0,0,0,,A cat\n"
    source = expected.replace("ä", "a")
    assert translate(source, "ass") == (expected.encode(), [], [])
    assert sentences(source, "ass") == [
        "A ^cat^ sat, and a\xa0bat sat.",
        "Cats",
        "Bats",
        "Cats and bats.",
        "^A cat^ sat ^far away.",
    ]


def test_an_ass_sentence_runs_past_a_sign_but_not_to_another_speaker():
    source = document("ass", "A cat", r"{\pos(1,2)}Bakery", "sat", "A bat")
    source = source.replace(",,0,0,0,,A bat", ",Bob,0,0,0,,A bat")
    assert sentences(source, "ass") == ["A cat sat", "Bakery", "A bat"]


@pytest.mark.parametrize("format", ["srt", "vtt", "ass"])
def test_what_the_model_writes_never_becomes_a_tag_or_a_cue(format):
    answer = "x <i>y</i> {\\b1} \\N &lt; a --> b\n\nc"
    result = translate(document(format, "A cat.", "A bat."), format, lambda _: answer)
    events = pysubs2.SSAFile.from_string(result.content.decode())
    assert (len(events), result.untranslated) == (2, [])
    assert not re.search(r"\{\\[bi]1", events[0].text)
    if format == "vtt":
        assert html.unescape(events[1].text).split() == answer.replace("{", "\uff5b").split()


@pytest.mark.parametrize("format", ["srt", "vtt", "ass"])
@pytest.mark.parametrize("seed", range(15))
def test_random_cues_keep_every_word_and_their_bytes_if_nothing_changes(format, seed):
    words = ["cat", "sat.", "Yes,", "-5", "JOHN:", "\n- a", "\nand", "♪", "3", "(a)", "1 -> 2"]
    tags = ["<i>", "</i>", "<b>", "</b>", "<font a>", "<00:00:01.000>", "{\\an8}", "<v A>"]
    if format == "ass":
        tags = [r"{\i1}", r"{\i0}", r"{\b1}", r"{\r}", r"{\k5}", "{a}", r"{\an8}"]
    draw = random.Random(seed)
    texts = [" ".join(draw.choices(words + tags, k=draw.randint(3, 20))) for _ in range(6)]
    source = document(format, *(f"{text} a{i} b c".strip() for i, text in enumerate(texts)))
    source = "\ufeff" + source.replace("\n", "\r\n")
    assert translate(source, format, lambda text: text).content == source.encode()
    result = translate(source, format)
    assert result.untranslated == []

    def shown(text):
        events = pysubs2.SSAFile.from_string(re.sub("<.*?>", "", text), format_=format)
        return " ".join(event.plaintext for event in events).replace("♪", "").split()

    before, after = shown(source), shown(result.content.decode().replace("ä", "a"))
    assert sorted(after) == sorted(before)
    assert result.content.count(b"\n") == result.content.count(b"\r\n")


@pytest.mark.parametrize(
    ("format", "source", "message"),
    [
        ("vtt", "Hello\n", "file:1: holds no cues"),
        ("ass", "Hello\n", "file:1: holds no cues"),
        ("ass", ASS_HEADER + "Dialogue: 0,0:00:01.00\n", "file:12: this event needs 10 fields"),
        ("ass", document("ass", "A").replace("02.00", "x"), "file:12: cannot read"),
        ("ass", document("ass", "A") + "Comment: 0,x,y,,,0,0,0,,A\n", "file:13: not valid ASS"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_refused_with_its_line(format, source, message):
    with pytest.raises(ZooError, match=message):
        translate(source, format)


def test_the_structure_tells_times_settings_and_tags_apart():
    source = document("vtt", "A cat")
    sources = [source, source.replace("02.", "03."), source.replace("2.000", "2.000 line:0")]
    sources.append(source.replace("cat", "<b>cat</b>"))
    shapes = {repr(subtitles.parse(x.encode(), Context("a", "vtt")).structure()) for x in sources}
    assert len(shapes) == len(sources)
