"""Checkpoints as they are really published, against what transformers made of the same ones."""

import json
import shutil

import huggingface_hub
import numpy as np
import pytest
import tensorflow as tf
import tokenizers

import zoo
from tests.export.serving import export_with, serve, strings
from tests.families import variants
from tests.families.inputs import TEXTS
from tests.families.variants import change, copy_of, read
from zoo._core.validation import Fields
from zoo.data.processors.chat_template import conversation_ids
from zoo.data.tokenizers.languages import chosen, with_languages
from zoo.decoding.program import Search
from zoo.export import export_litert, export_transformers
from zoo.export.graph.tokenizers import in_graph
from zoo.inference.search import best_outputs
from zoo.loading import load_pipeline
from zoo.pretrained import families, hub
from zoo.pretrained.families import generation
from zoo.pretrained.families.vocabularies import as_sentence_pieces
from zoo.pretrained.families.whisper.settings import special_tokens
from zoo.pretrained.folder import Folder

THEIRS = read(variants.RECORDED, "outputs.json")
CHECKPOINTS = variants.HERE / "checkpoints"
ADDED_TEXTS = [*variants.WITH_ADDED, *TEXTS]
GENERATION = "generation_config.json"


def load(model, **options):
    """Loads it on LiteRT alone, which is far quicker."""
    return load_pipeline(model, options, will_use_weights=False)


def parts_of(folder):
    folder = Folder(folder)
    return families.family(folder.fields().need("model_type", str)).parts(folder, folder.fields())


def search(loaded, sources, **options):
    rows = [loaded.stored.processor.row([]) | {"source": source} for source in sources]
    key = Search(loaded.stored.decoding.override(**options))
    return best_outputs(loaded, key, rows, loaded.run_options)


def searched(name, settings, tmp_path):
    return variants.for_search(name, settings, THEIRS["searches"][name]["like_end"], tmp_path / "a")


def assert_same_search(loaded, name, settings):
    expected = THEIRS["searches"][name][settings]
    found = search(loaded, THEIRS["searches"][name]["sources"])
    assert [x.tokens for x in found] == [x["tokens"] for x in expected]
    if settings != "greedy":
        assert [x.score for x in found] == pytest.approx([x["score"] for x in expected], abs=1e-3)


@pytest.mark.parametrize("settings", variants.SEARCHES)
@pytest.mark.parametrize("name", variants.SEARCHED)
def test_a_checkpoints_own_search_gives_the_tokens_and_scores_of_transformers(
    name, settings, tmp_path, caplog
):
    assert_same_search(load(searched(name, settings, tmp_path)), name, settings)
    assert "not applied" not in caplog.text


@pytest.mark.parametrize(
    ("settings", "option"), [("opus", {"renormalise": False}), ("beam", {"beam_variant": "zoo"})]
)
def test_those_searches_depend_on_the_options(settings, option, tmp_path):
    recorded = THEIRS["searches"]["marian"]
    found = search(load(searched("marian", settings, tmp_path)), recorded["sources"], **option)
    assert [x.tokens for x in found] != [x["tokens"] for x in recorded[settings]]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["graph", "xla"])
def test_keras_searches_alike(engine, tmp_path):
    # This token is in no output, so stopping at it changes nothing.
    loaded = zoo.load(searched("nllb", "opus", tmp_path), engine=engine, stop_ids=[0])
    assert_same_search(loaded, "nllb", "opus")


@pytest.mark.parametrize("name", ["marian", "llama"])
def test_a_folder_and_an_export_keep_the_search(name, tmp_path):
    loaded = zoo.load(searched(name, "opus", tmp_path), stop_ids=[7])
    loaded.save(tmp_path / "saved")
    export_litert(loaded, tmp_path / "litert")
    export_transformers(loaded, tmp_path / "back")
    assert load(tmp_path / "saved").stored.decoding == loaded.stored.decoding
    assert load(tmp_path / "litert").stored.decoding == loaded.stored.decoding
    assert parts_of(tmp_path / "back")["decoding"] == loaded.stored.decoding


@pytest.mark.parametrize("file", [GENERATION, "config.json"])
def test_an_output_stops_at_any_end_token(file, tmp_path):
    folder = change(copy_of("llama", tmp_path / "a"), file, eos_token_id=THEIRS["ends"]["ids"])
    rows = read(folder, "outputs.json")["rows"]
    loaded, sources = load(folder, max_length=8), [row["ids"] for row in rows]
    assert THEIRS["ends"]["tokens"] != [row["greedy"] for row in rows]
    for options in ({}, {"top_k": 1}):
        assert [x.tokens for x in search(loaded, sources, **options)] == THEIRS["ends"]["tokens"]
    for output in search(loaded, sources, beam_size=3):
        assert set(output.tokens).isdisjoint(THEIRS["ends"]["ids"])


def test_a_chat_ends_its_turns_with_the_tokenizers_end_token(tmp_path):
    """A fine-tune's `config.json` may still have the end token of its base model."""
    stored = load(change(copy_of("llama", tmp_path / "a"), "config.json", eos_token_id=5)).stored
    theirs = read(tmp_path / "a", "outputs.json")
    template, config = stored.chat_template, stored.model.config
    assert (
        conversation_ids(template, theirs["messages"], stored.tokenizer, config) == theirs["chat"]
    )


def test_a_named_template_with_transformers_extensions(tmp_path):
    stored = load(variants.with_named_templates(tmp_path / "a")).stored
    messages = read(tmp_path / "a", "outputs.json")["messages"]
    template, config = stored.chat_template, stored.model.config
    assert conversation_ids(template, messages, stored.tokenizer, config) == THEIRS["chat"]


def test_each_setting_of_transformers_is_applied_or_warned_of():
    applied = {"max_length", "max_new_tokens", "min_length", "min_new_tokens", "eos_token_id"}
    applied |= {"renormalize_logits"}
    only_with_another = {"temperature", "top_k", "top_p", "top_h", "min_p", "typical_p"}
    only_with_another |= {"epsilon_cutoff", "eta_cutoff", "diversity_penalty", "bos_token_id"}
    about_speed = ("assistant", "cache", "compile", "lookbehind", "lookup", "matching", "mtp")
    about_speed += ("speculation", "batching", "prefill", "low_memory")
    about_results = ("output_", "return_dict", "_version", "_from_", "_commit", "pad_token_id")
    stored = load(CHECKPOINTS / "marian").stored
    for name in set(THEIRS["settings"]) - applied - only_with_another - {"remove_invalid_values"}:
        if not any(part in name for part in (*about_speed, *about_results)):
            settings = Fields({name: [[99]] if name == "bad_words_ids" else 99}, GENERATION)
            assert generation.unapplied(settings, stored) == [name]


def test_an_unapplied_setting_is_warned_of_at_each_load(tmp_path, caplog):
    settings = {"repetition_penalty": 2.5, "early_stopping": "never", "max_length": 9999}
    folder = change(copy_of("t5", tmp_path / "a"), GENERATION, **settings)
    for _ in range(2):
        caplog.clear()
        assert load(folder).stored.decoding.max_length == 511  # as long as the model can write
        assert [x for x in caplog.messages if "not applied" in x] == [
            f"{GENERATION} sets {name}, which is not applied" for name in list(settings)[:2]
        ]


def test_marian_uses_its_shared_table_whatever_head_is_stored(tmp_path):
    arrays = variants.weights_of(folder := copy_of("marian", tmp_path / "a"))
    arrays["lm_head.weight"] = np.random.default_rng(0).permutation(arrays["lm_head.weight"])
    variants.write_weights(folder, arrays)
    rows = read(folder, "outputs.json")["texts"]
    found = search(load(folder), [row["ids"] for row in rows])
    assert [x.tokens for x in found] == [row["written"][1:-1] for row in rows]


def test_gpt2_loads_with_its_masks(tmp_path):
    (copy_of("gpt2", folder := tmp_path / "a") / "model.safetensors").unlink()
    shutil.copy(variants.RECORDED / "gpt2_with_masks.bin", folder / "pytorch_model.bin")
    rows = read(folder, "outputs.json")["rows"]
    found = search(load(folder, max_length=8), [row["ids"] for row in rows])
    assert [x.tokens for x in found] == [row["greedy"] for row in rows]


@pytest.fixture
def in_cache(tmp_path, monkeypatch):
    """Puts a folder in an offline Hub cache, with no record of the files that it lacks."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(hub, "_assumed_missing", {})

    def put(folder):
        repository = tmp_path / "hub/models--someone--model"
        shutil.copytree(folder, repository / "snapshots" / ("a" * 40))
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text("a" * 40)
        return "someone/model"

    return put


@pytest.mark.parametrize("name", ["marian", "m2m100", "nllb", "gpt2"])
def test_a_cache_that_another_tool_filled_loads_offline(name, in_cache):
    options = read(CHECKPOINTS / name, "outputs.json").get("options", {})
    cached = load(in_cache(CHECKPOINTS / name), **options)
    assert cached(TEXTS[0], raw=True) == load(CHECKPOINTS / name, **options)(TEXTS[0], raw=True)


@pytest.mark.parametrize("missing", ["pytorch_model.bin", "source.spm"])
def test_half_a_download_is_not_called_damaged(missing, in_cache, tmp_path):
    (copy_of("marian", tmp_path / "a") / missing).unlink()
    with pytest.raises(zoo.ZooError, match="cannot be downloaded"):
        load(in_cache(tmp_path / "a"))


def with_added_tokens(name, file, folder):
    """Lists the tokens in one of the three files in which transformers has kept them."""
    ids = THEIRS["added"][name]["ids"]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    entries = {i: flags | {"content": x, "special": x == "<e1>"} for x, i in ids.items()}
    described = copy_of(name, folder) / "tokenizer.json"
    if name == "t5":
        (folder / "spiece.model").write_bytes(
            as_sentence_pieces(Folder(folder).fields(described.name))
        )
    if name == "gpt2":
        tokenizers.Tokenizer.from_file(str(described)).model.save(str(folder))
    if file == "tokenizer.json":
        added = read(folder, file)["added_tokens"] + [x | {"id": i} for i, x in entries.items()]
        return change(folder, file, added_tokens=added)
    described.unlink(missing_ok=True)
    if file == "added_tokens.json":
        (folder / file).write_text(json.dumps(ids))
        return change(folder, "tokenizer_config.json", added_tokens_decoder=None)
    return change(folder, file, added_tokens_decoder=entries)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("t5", "tokenizer.json"),
        ("t5", "tokenizer_config.json"),
        ("t5", "added_tokens.json"),
        ("marian", "tokenizer_config.json"),
        ("m2m100", "added_tokens.json"),
        ("gpt2", "added_tokens.json"),
    ],
)
def test_a_fine_tunes_added_tokens_are_kept(name, file, tmp_path):
    folder = with_added_tokens(name, file, tmp_path / "a")
    tokenizer = parts_of(folder)["tokenizer"]
    assert tokenizer.encode_all(ADDED_TEXTS) == THEIRS["added"][name]["rows"]
    graph = in_graph(tokenizer)
    assert graph.encode(tf.constant(ADDED_TEXTS)).to_list() == THEIRS["added"][name]["rows"]


def test_added_tokens_come_by_hub_id_and_go_into_a_folder_and_back(tmp_path, in_cache):
    loaded = zoo.load(in_cache(with_added_tokens("t5", "tokenizer.json", tmp_path / "a")))
    expected = THEIRS["added"]["t5"]["rows"]
    assert loaded.tokenizer.encode_all(ADDED_TEXTS) == expected
    loaded.save(tmp_path / "saved")
    assert load(tmp_path / "saved").tokenizer.encode_all(ADDED_TEXTS) == expected
    export_transformers(loaded, tmp_path / "back")
    back = tokenizers.Tokenizer.from_file(str(tmp_path / "back/tokenizer.json"))
    assert [x.ids[:-1] for x in back.encode_batch(ADDED_TEXTS)] == expected


def test_whisper_knows_each_name_of_a_language(tmp_path):
    ids = {f"<|{code}|>": token for token, code in enumerate(THEIRS["whisper_codes"])}
    folder = Folder(change(copy_of("whisper", tmp_path / "a"), GENERATION, lang_to_id=ids))
    for name, code in THEIRS["whisper_names"].items():
        change(folder.path, GENERATION, language=name.title())
        assert special_tokens(folder, folder.fields()).language == code


def with_tags(folder, tags, **settings):
    """Renames the small Marian's two language tags, and then its first pieces."""
    pieces = list(read(copy_of("marian", folder), "vocab.json"))
    pieces[2 : 2 + len(tags)] = [f">>{tag}<<" for tag in tags]
    (folder / "vocab.json").write_text(json.dumps({x: i for i, x in enumerate(pieces)}))
    return change(folder, "tokenizer_config.json", **settings)


def test_each_of_opus_mts_tags_can_be_reached(tmp_path):
    tags = ["pt_br", "pt_BR", "pt", "cmn", "cmn_Hant"]
    tokenizer = parts_of(with_tags(tmp_path / "a", tags))["tokenizer"]
    others = {">>pt_br<<": "pt_br", "pt-BR": "pt_BR", "por": "pt", "zh": "cmn", "zh-Hant": tags[4]}
    for given, tag in ({tag: tag for tag in tags} | others).items():
        assert chosen(with_languages(tokenizer, target=given), "target") == tag
    with pytest.raises(zoo.ZooError, match="unknown target_language 'zh-Hans'"):
        with_languages(tokenizer, target="zh-Hans")


@pytest.mark.parametrize(
    ("code", "known", "unknown"),
    [
        ("ROMANCE", "fr", "frr"),
        ("cat+oci+spa", "es", "fr"),
        ("zho", "zh", "fr"),
        ("bem", "bem", "fr"),
    ],
)
def test_opus_mt_may_read_several_languages(code, known, unknown, tmp_path):
    tokenizer = parts_of(with_tags(tmp_path / "a", [], source_lang=code))["tokenizer"]
    with_languages(tokenizer, source=known)
    with pytest.raises(zoo.ZooError, match="its source is always"):
        with_languages(tokenizer, source=unknown)


@pytest.mark.slow
def test_a_saved_model_has_the_search_and_tells_tags_apart_by_case(tmp_path):
    tags = ["pt_br", "pt_BR"]
    folder = change(with_tags(tmp_path / "a", tags), GENERATION, num_beams=3, eos_token_id=[0, 9])
    (folder / "added_tokens.json").write_text('{"Ü": 146}')
    change(folder, "tokenizer_config.json", added_tokens_decoder=None)
    loaded, text = zoo.load(folder, renormalise=True, raw=True), "A dog Üruns"
    expected = [loaded(text, target_language=tag) for tag in tags]
    request = {"text": [text] * 2, "source_language": ["", ""], "target_language": tags}
    request = {name: strings(*column) for name, column in request.items()}
    (reply,) = serve(export_with("languages", loaded, tmp_path / "b"), ("languages", request))
    assert reply["text"] == expected != expected[::-1]
