"""Aligns texts with transcripts whose words and times we set, and with real recordings."""

import itertools
import json
import random

import numpy as np
import pysubs2
import pytest
import soundfile

import zoo
from tests.support import shared
from zoo import ZooError
from zoo._core.words import WORD
from zoo.data import read_clips
from zoo.data.audio.read import read_audio
from zoo.inference import Segment, Transcript, Word, align
from zoo.inference.speech.alignment import matching
from zoo.inference.speech.alignment.letters import spoken_letters

FIRST = "The ferry leaves the harbour at dawn, whatever the weather."
SECOND = "Nobody on board had expected such a quiet crossing."
THIRD = "By noon we could see the lighthouse and its keeper."
UNSPOKEN = "Tickets must be kept for inspection during your journey."


def heard(text, language="en"):
    """A transcript in which word N is said from N / 2 for 0.4 s. Each `_` is a silent word."""
    words = [
        Word(word, number / 2, number / 2 + 0.4, 0.9)
        for number, word in enumerate(WORD.findall(text))
        if word != "_"
    ]
    return Transcript([Segment(text, words[0].start, words[-1].end, words)], language)


def words_of(alignment):
    return [word for segment in alignment.segments for word in segment.words]


def times(alignment):
    return {word.text: (word.start, word.end) for word in words_of(alignment)}


def cues(srt):
    return [
        (x.start / 1000, " ".join(x.plaintext.split())) for x in pysubs2.SSAFile.from_string(srt)
    ]


def test_the_words_are_the_users_and_the_times_are_the_models():
    said = heard("THE WOOD CUTTERS OF SAO PAULO _ CANNOT COME")
    alignment = align(said, "The woodcutters of São-Paulo — can not come!")
    assert alignment.text == "The woodcutters of São-Paulo — can not come!"
    assert list(times(alignment).values()) == [
        *[(0, 0.4), (0.5, 1.4), (1.5, 1.9), (2, 2.9), (2.9, 2.9)],
        *[(3.5, 3.7), (3.7, 3.9), (4, 4.4)],
    ]
    assert (alignment.mismatches, alignment.warnings) == ([], [])


@pytest.mark.parametrize(
    ("written", "said", "language"),
    [
        ("1455,", "FOURTEEN FIFTY FIVE", None),
        ("$2,500", "two thousand five hundred dollars", "en"),
        ("15%", "fifteen percent", "en"),
        ("007", "zero zero seven", "en"),
        ("forty-two", "42", "en"),
        ("80", "quatre vingts", "fr"),
        ("21", "einundzwanzig", "de"),
        ("21", "21", "zu"),  # which has no rules for numbers
    ],
)
def test_a_number_has_the_time_of_its_words(written, said, language):
    alignment = align(heard(f"about {said} more", language), f"About {written} more.")
    assert times(alignment)[written] == (0.5, len(said.split()) / 2 + 0.4)
    assert alignment.mismatches == []


def test_forms_of_one_word_have_the_same_letters():
    for forms in [("Straße", "STRASSE"), ("cafe\u0301", "Café!"), ("カメラ", "かめら", "ｶﾒﾗ")]:
        assert len({spoken_letters(form, None) for form in forms}) == 1
    assert spoken_letters("काम", "hi") != spoken_letters("कम", "hi")  # That vowel is no accent.


def test_a_misheard_name_keeps_its_place_and_a_wrong_word_is_named():
    said = heard("we met good ten burg in mines with his dog today")
    alignment = align(said, "We met Gutenberg in Mainz with his cat today.", "talk.txt")
    assert [times(alignment)[x] for x in ("Gutenberg", "Mainz", "cat")] == [
        *[(1, 2.4), (3, 3.4), (4.5, 4.9)]
    ]
    assert [word.text for word in words_of(alignment) if not word.found] == ["cat"]
    assert alignment.warnings == [
        'talk.txt: words that were not found in the audio: "cat" (line 1, heard as "dog")'
    ]


def test_speech_that_the_text_lacks_is_named_and_gets_no_cue():
    alignment = align(heard(f"{FIRST} {SECOND} {THIRD}"), f"{FIRST}\n\n{THIRD}", "talk.txt")
    assert cues(alignment.to_srt()) == [(0, FIRST), (9.5, THIRD)]
    assert alignment.warnings == [
        f'talk.txt:3: the text lacks the speech from 0:05.0 to 0:09.4: "{SECOND}"'
    ]


@pytest.mark.parametrize("place", range(3))
def test_a_paragraph_that_is_not_spoken_is_named_and_gets_no_cue(place):
    paragraphs = [FIRST, SECOND]
    paragraphs.insert(place, UNSPOKEN)
    alignment = align(heard(f"{FIRST} {SECOND}"), "\n\n".join(paragraphs), "talk.txt")
    assert cues(alignment.to_srt()) == [(0, FIRST), (5, SECOND)]
    assert [x.text for x in words_of(alignment) if not x.found] == UNSPOKEN.split()
    assert alignment.warnings == [
        f'talk.txt:{2 * place + 1}: "{UNSPOKEN}" was not found in the audio, and gets no subtitle'
    ]


def test_what_the_model_missed_is_shown_where_there_is_time_for_it():
    alignment = align(heard(f"{FIRST} {'_ ' * 9} {THIRD}"), f"{FIRST} {SECOND} {THIRD} Bye.")
    assert [text for _, text in cues(alignment.to_srt())] == [FIRST, SECOND, f"{THIRD} Bye."]
    assert 4.9 <= alignment.segments[1].start < alignment.segments[1].end <= 9.5
    assert [x.text for x in alignment.mismatches] == [SECOND, "Bye."]
    assert "its times are a guess" in alignment.warnings[0]


@pytest.mark.parametrize(
    "label",
    ["Ann:", "DR. LEE:", "[00:01:02] Speaker 2:", "Ann Lee  0:12\n", "0:12 **Ann:**", "[laughs]"],
)
def test_a_label_is_kept_but_takes_no_time(label):
    alignment = align(
        heard("are you there _ _ ann is here"), f"Are you there?\n{label} Ann is here."
    )
    shown = " ".join(f"{label} Ann is here.".split())
    assert cues(alignment.to_srt()) == [(0, "Are you there?"), (2.5, shown)]
    assert (words_of(alignment)[-3].end, words_of(alignment)[3].found) == (2.9, None)
    assert alignment.mismatches == []


def test_what_only_looks_like_a_label_is_timed():
    alignment = align(heard("one rule never run or jump"), "One rule: never run (or jump).")
    assert [(x.start, x.found) for x in words_of(alignment)] == [(n / 2, True) for n in range(6)]


@pytest.mark.parametrize(
    ("text", "said", "language", "word", "start"),
    [
        ("我们明天去北京\uff0c\n然后坐火车回家。", "我們明天去背景然後坐火車回家", "zh", "坐", 4.5),
        ("私は3時にカメラを買います。", "わたしは三時にかめらを買います", "ja", "買", 5.5),
        ("วันนี้อากาศดี มากเลย", "วันนี้อากาศดีมากเลย", "th", "ม", 4.5),
    ],
)
def test_scripts_without_spaces(text, said, language, word, start):
    alignment = align(heard(said, language), text)
    assert alignment.text == text.replace("\n", "")
    assert times(alignment)[word][0] == start


def test_another_recordings_text_is_refused_but_an_excerpt_is_not():
    whole = f"{FIRST} {SECOND} {THIRD}"
    for wrong in (UNSPOKEN, "Да, конечно.", f"{UNSPOKEN} " * 100):
        with pytest.raises(ZooError, match=r"text does not match the recording: \d+% of it"):
            align(heard(whole), wrong)
    assert cues(align(heard(whole), SECOND).to_srt()) == [(5, SECOND)]
    assert cues(align(heard(SECOND), whole).to_srt()) == [(0, SECOND)]


def sentences(generator, count):
    """Sentences of made-up words, of which a few are common, as in a language."""
    syllables = [a + b for a in "bdfgklmnprstv" for b in "aeiou"]
    lexicon = ["".join(generator.choices(syllables, k=1 + n % 3)) for n in range(500)]
    weights = [1 / rank for rank in range(1, 501)]
    return [generator.choices(lexicon, weights, k=generator.randint(6, 14)) for _ in range(count)]


def test_a_long_text_is_accepted_though_most_of_it_is_misheard():
    generator = random.Random(0)
    spoken, others = sentences(generator, 40), sentences(generator, 40)
    text = "\n".join(map(" ".join, spoken))
    said = [spoken[n] if n % 4 == 0 else others[n] for n in range(40)]
    assert align(heard(" ".join(map(" ".join, said))), text).mismatches
    with pytest.raises(ZooError, match="does not match"):
        align(heard(" ".join(map(" ".join, others))), text)


@pytest.mark.parametrize("seed", range(6))
def test_a_long_text_survives_errors_repeats_and_passages_that_one_side_lacks(seed, monkeypatch):
    generator = random.Random(seed)
    spoken = sentences(generator, 150) if seed % 2 else sentences(generator, 5) * 30
    said, lines, true_starts = [], [], []
    for number, sentence in enumerate(spoken):
        if seed % 2 and number == 20:
            extra = sentences(generator, 80)
            lines += extra
            true_starts += [None] * sum(map(len, extra))
        if not (seed % 2 and 50 <= number < 130):
            lines.append(sentence)
            true_starts += [(len(said) + n) / 2 for n in range(len(sentence))]
        said += [
            generator.choices([x, x[:-1] + "x", "uh", "_"], [17, 1, 1, 1])[0] for x in sentence
        ]
        said.append("_")
    text = "\n".join(" ".join(line).capitalize() + "." for line in lines)
    cells, steps = [], matching._steps

    def counted(rows, columns):
        cells.append(len(rows.codes) * len(columns.codes))
        return steps(rows, columns)

    monkeypatch.setattr(matching, "_steps", counted)
    words = words_of(align(heard(" ".join(said)), text))
    assert [word.text for word in words] == text.split()
    assert all(a.start <= a.end <= b.start for a, b in itertools.pairwise(words))
    pairs = list(zip(words, true_starts, strict=True))
    errors = [abs(word.start - start) for word, start in pairs if start is not None]
    assert np.mean(np.array(errors) <= 0.5) > 0.98
    assert sum(word.found for word, start in pairs if start is None) <= 2
    assert sum(cells) < 600 * len(text)  # One table for the whole would have ten times as many.


@pytest.mark.parametrize("seed", range(10))
def test_any_text_comes_back_whole_and_in_order(seed):
    generator = random.Random(seed)
    pieces = [
        *FIRST.split(),
        *["Ann:", "[x]", "(", "—", "♪", "9", "3.5", "½", "٣", "日本", "ไม่", "<i>", "&", "\x00"],
        "\n",
        "\n\n",
    ]
    for _ in range(10):
        before, after = (generator.choices(pieces, k=generator.randrange(25)) for _ in range(2))
        text = " ".join([*before, SECOND, THIRD, *after])
        noise = generator.choices([*pieces, "_ _ _"], k=generator.randrange(12))
        alignment = align(heard(" ".join([*noise[::2], SECOND, THIRD, *noise[1::2]])), text)
        words = words_of(alignment)
        for parts in (words, alignment.segments):
            assert "".join("".join(x.text for x in parts).split()) == "".join(text.split())
        assert all(0 <= a.start <= a.end <= b.start for a, b in itertools.pairwise(words))
        assert "lighthouse" in alignment.to_vtt()


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    """Three clips that the bundled model knows, 3 s apart: their file, texts and times."""
    clips = read_clips(shared("data/speech/an4/test.tsv"))
    clips = [clip for clip in clips if len(clip.text) > 30][:3]
    sounds = [np.pad(read_audio(clip.path), (0, 48_000)) for clip in clips]
    path = tmp_path_factory.mktemp("talk") / "talk.wav"
    soundfile.write(path, np.concatenate(sounds), 16_000)
    starts = np.cumsum([0, *map(len, sounds)]) / 16_000
    return path, [clip.text.capitalize() + "." for clip in clips], starts


def test_the_command_writes_subtitles_of_a_file_saved_on_windows(command, talk, tmp_path):
    audio, lines, starts = talk
    text = tmp_path / "talk.txt"
    text.write_bytes("\r\n\r\n".join(lines).encode("utf-8-sig"))
    given = ["transcribe", audio, "--model", "an4", "--align", text]
    shown = cues(command(*given))
    assert [line for _, line in shown] == lines
    assert [start for start, _ in shown] == pytest.approx(starts[:3] + 0.5, abs=0.5)
    command(*given, "--format", "json", "--output_dir", tmp_path)
    assert json.loads((tmp_path / "talk.json").read_text("utf-8"))["text"] == " ".join(lines)


def test_the_command_fails_and_writes_nothing_for_the_wrong_text(command, talk, tmp_path, capsys):
    (text := tmp_path / "wrong.txt").write_text(UNSPOKEN)
    with pytest.raises(SystemExit, match="1"):
        command("transcribe", talk[0], "--model", "an4", "--align", text, "--output_dir", tmp_path)
    assert "wrong.txt does not match the recording" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [text]


@pytest.mark.parametrize(
    ("content", "count", "options", "message"),
    [
        (b" \n...\n", 1, {}, "talk.txt has no words"),
        (b"1\n00:00:01,000 --> 00:00:02,000\nHi\n", 1, {}, "talk.txt:2: this is a subtitle's"),
        (b"ok\ncaf\xe9", 1, {}, "talk.txt:2: not UTF-8"),
        (None, 1, {}, "align takes a text file, and there is none called"),
        (b"Hi", 2, {}, "one recording"),
        (b"Hi", 1, {"channels": "separate"}, "channels mixed"),
    ],
)
def test_bad_input_is_refused_before_the_audio_is_read(tmp_path, content, count, options, message):
    if content:
        (tmp_path / "talk.txt").write_bytes(content)
    with pytest.raises(ZooError, match=message):
        zoo.load("an4").transcribe(["absent.wav"] * count, align=tmp_path / "talk.txt", **options)


def test_the_turns_of_a_call_start_at_their_labelled_times(whisper, tmp_path):
    stm = shared("data/speech/meetings/sample.stm")
    rows = [line.split(maxsplit=5) for line in stm.read_text("utf-8").splitlines()]
    (text := tmp_path / "call.txt").write_text("\n".join(f"{x[2]}: {x[5]}" for x in rows))
    (alignment,) = whisper.transcribe(stm.with_suffix(".flac"), align=text)
    starts = [word.start for word in words_of(alignment) if word.text.endswith(":")]
    errors = [abs(start - float(row[3])) for start, row in zip(starts, rows, strict=True)]
    assert np.median(errors) < 0.2
