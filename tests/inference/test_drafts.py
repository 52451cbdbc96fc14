"""Whatever the draft, the output is greedy search's; and a good one saves passes."""

import json

import pytest

import zoo
from tests.export.serving import export_with
from tests.support import ROOT, lines, shared
from zoo.export import export_litert, export_saved_model

BART, MARIAN = ROOT / "tests/families/bart", ROOT / "tests/families/checkpoints/marian_separate"
TEXTS = [
    "Two women in red jackets are walking along the beach.",
    "",
    "A dog runs. A man in a blue shirt is playing the <b>guitar</b> on a stage.",
]


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"precision": "int8"},
        {"engine": "graph"},
        pytest.param({"engine": "xla", "batch_size": 1}, marks=pytest.mark.slow),
    ],
)
def test_a_draft_file_under_rules_and_a_prefix(how):
    model = zoo.load("multi30k-en-de", no_repeat_ngram=2, min_length=4, **how)
    greedy = zoo.load(
        "multi30k-en-de",
        beam_size=1,
        no_repeat_ngram=2,
        min_length=4,
        precision=how.get("precision"),
    )
    wanted, paces = greedy(TEXTS, target_prefix="Ein"), []
    for drafts in (wanted, [x.replace("e", "a", 2) for x in wanted], ["Stau", "", "Stau am Tor"]):
        found = [x[0] for x in model.search(TEXTS, "Ein", draft_file=drafts)]
        assert [x.text for x in found] == wanted
        paces.append(found[0].tokens_per_pass)
    assert paces[0] > paces[1] > paces[2] == 1
    assert paces[0] >= 4


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_the_source_and_any_model_draft_for_real_sentences(precision):
    texts, paces = lines("data/multi30k/raw/val.en")[:60], {}
    wanted = zoo.load("multi30k-en-de", beam_size=1, precision=precision)(texts)
    for draft in ("source", "multi30k-en-de-nat", "multi30k-en-de", BART):
        found = [
            x[0] for x in zoo.load("multi30k-en-de", draft=draft, precision=precision).search(texts)
        ]
        assert [x.text for x in found] == wanted
        paces[draft] = sum(x.tokens_per_pass for x in found) / len(found)
    assert paces["multi30k-en-de"] > paces["multi30k-en-de-nat"] > 2 > paces["source"]


@pytest.mark.slow
def test_a_model_with_another_vocabulary_drafts_through_its_text():
    t5 = {"model": "google-t5/t5-small", "prefix": "translate English to German:"}
    (found,) = zoo.load(**t5, draft="multi30k-en-de").search(TEXTS[0])[0]
    assert found.text == zoo.load(**t5)(TEXTS[0])
    assert found.tokens_per_pass > 1.5


@pytest.mark.slow
def test_a_smaller_whisper_drafts_with_the_same_words_and_times(command):
    clip = shared("data/speech/ljspeech/audio/LJ001-0004.flac")
    flags = ["--format", "json", "--precision", "int8", "--prompt", "Gutenberg", clip]
    plain, drafted = (
        json.loads(command("transcribe", *flags, *draft))
        for draft in ([], ["--draft", "openai/whisper-tiny"])
    )
    assert drafted.pop("tokens_per_pass") > 2
    assert drafted == plain


def test_the_command_reads_drafts_and_reports_its_pace(command, tmp_path):
    (drafts := tmp_path / "old.de").write_bytes("\ufeffEin Hund rennt.\r\n".encode())
    translate = ("translate", "--model", "multi30k-en-de")
    found = json.loads(command(*translate, "--json", "--draft_file", drafts, "A dog runs."))
    assert (found["text"], found["tokens_per_pass"] > 2) == ("Ein Hund rennt.", True)
    (padded := tmp_path / "padded.de").write_text("Ein Hund rennt.\n \n\n")
    assert json.loads(command(*translate, "--json", "--draft_file", padded, "A dog runs.")) == found
    for flags, message in [
        (["A dog."], "has 1 lines, but the input has 2"),
        (["--beam_size", 2], "greedy search only"),
        (["--draft", "source"], "not both"),
    ]:
        with pytest.raises(SystemExit, match=message):
            command(*translate, "--draft_file", drafts, "A cat.", *flags)
    with pytest.raises(SystemExit, match="does not apply to a parallel model"):
        command("translate", "--model", "multi30k-en-de-nat", "--draft_file", drafts, "A cat.")


def test_drafts_that_cannot_work_are_refused(tmp_path):
    for mistake, message in [
        (lambda: zoo.load("multi30k-en-de", draft="an4"), "another kind of input"),
        (lambda: zoo.load("an4", draft="source"), "only to text models"),
        (lambda: zoo.load("an4", draft="an4", ctc_weight=0.5), "greedy search only"),
        (lambda: zoo.load(MARIAN, draft="source"), "vocabulary of its own"),
        (
            lambda: export_litert(zoo.load("multi30k-en-de", draft="source"), tmp_path),
            "when you run it",
        ),
        (
            lambda: export_saved_model(zoo.load("multi30k-en-de", draft=BART), tmp_path),
            "another vocabulary",
        ),
    ]:
        with pytest.raises(zoo.ZooError, match=message):
            mistake()


@pytest.mark.slow
def test_an_export_drafts_from_its_source(tmp_path):
    # It checks itself against the Python model.
    assert export_with("serving_default", zoo.load(BART, draft="source"), tmp_path / "a").is_dir()
