"""The page in Chromium, offline. `ZOO_SCREENSHOTS=FOLDER` keeps a picture of each."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import zoo
from tests.support import ROOT, SOUND, missing, shared
from zoo.data.audio.read import read_audio
from zoo.explain import Explainer

SOURCE = "A man in a red shirt is riding a bicycle down the street."
CHECKPOINTS = ROOT / "tests/families/checkpoints"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        missing("chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


def watched_page(browser, name, **device):
    page, trouble = browser.new_page(offline=True, **device), []
    page.set_default_timeout(20_000)
    for event in ("pageerror", "console", "dialog"):
        page.on(event, trouble.append)
    page.on("request", lambda x: x.url.startswith(("file:", "data:")) or trouble.append(x.url))
    yield page
    if folder := os.environ.get("ZOO_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)
    page.close()
    assert not trouble


@pytest.fixture
def page(browser, request):
    yield from watched_page(browser, request.node.name, viewport={"width": 900, "height": 300})


@pytest.fixture
def phone(browser, request):
    screen = {"viewport": {"width": 390, "height": 700}, "is_mobile": True, "has_touch": True}
    yield from watched_page(browser, request.node.name, **screen)


@pytest.fixture(scope="module")
def found(explainer):
    explanation = explainer(SOURCE)
    explanation.map("occlusion")
    return explanation


def with_a_pause(first, second):
    """Returns two clips with 3 s between them, and the second at which the pause ends."""
    before = np.concatenate([read_audio(shared(first)), np.zeros(3 * 16_000, "float32")])
    return (np.concatenate([before, read_audio(shared(second))]), 16_000), len(before) / 16_000


def player_time(page):
    return page.eval_on_selector("audio", "audio => audio.currentTime")


def check_word_times(page, transcriber, clip):
    """Checks that each word is drawn at its time in the transcript, and returns those words."""
    (transcript,) = transcriber.transcribe(clip, word_timestamps=True)
    words = [word for segment in transcript.segments for word in segment.words]
    script = "xs => xs.map(x => [x.textContent, x.offsetLeft / x.parentNode.offsetWidth])"
    drawn = [x for x in page.eval_on_selector_all("#spoken .word", script) if x[0] != "</s>"]
    assert [text for text, _ in drawn] == [word.text for word in words]
    starts = [share * len(clip[0]) / 16_000 for _, share in drawn]
    assert starts == pytest.approx([word.start for word in words], abs=0.02)
    return words


def lights(page, side):
    titles = page.eval_on_selector_all(f"#{side} > :not(.unheard)", "xs => xs.map(x => x.title)")
    return [0.0 if title in ("", "not tested") else float(title) for title in titles]


def test_hovering_lights_the_weights_that_the_pickers_choose(page, found, tmp_path):
    found.save(tmp_path / "a.html", "occlusion")
    page.goto((tmp_path / "a.html").as_uri())
    for picks in ({}, {"method": "max", "layer": 1}, {"method": "mean", "layer": 2, "head": 3}):
        for name, value in picks.items():
            page.select_option(f"#{name}", str(value))
        expected = found.map(**(picks or {"method": "occlusion"}))
        page.hover("#rows .word:text-is('Fahrrad')")
        row = expected.weights[expected.target.index("Fahrrad")]
        assert lights(page, "columns") == pytest.approx(row, abs=0.005)
    for name in ("layer", "head"):
        page.select_option(f"#{name}", "all")
    page.hover("#rows .word:text-is('Fahrrad')")
    assert page.inner_text("#hint").startswith("Fahrrad → bicycle")


def test_it_says_what_it_shows_and_a_pin_outlasts_a_switch_and_back(page, found, tmp_path):
    weights = found.map("gradient_x_input")
    found.save(tmp_path / "a.html")
    page.goto((tmp_path / "a.html").as_uri())
    assert page.inner_text("#model") == "Model: multi30k-en-de"
    page.click("#rows .word:text-is('Fahrrad')")
    page.hover("#rows .word:text-is('Mann')")
    page.select_option("#method", "gradient_x_input")
    strongest = weights.source[abs(weights.weights[weights.target.index("Fahrrad")]).argmax()]
    assert page.inner_text("#hint").startswith(f"Fahrrad → {strongest} (")
    assert (
        "times the input" in page.inner_text("#caption"),
        "against" in page.inner_text("#key"),
    ) == (True, True)
    page.select_option("#method", "max")
    page.select_option("#layer", "2")
    page.goto("about:blank")
    page.go_back()
    assert ("layer 2" in page.inner_text("#caption")) == (page.input_value("#layer") == "2")


def test_keys_reach_every_word_and_leave_it(page, found):
    page.set_content(found.to_html())
    page.evaluate("seen = []; addEventListener('focusin', x => seen.push(x.target))")
    stops = page.locator("select, .word, #whole .scrolls").count()
    for _ in range(stops):
        page.keyboard.press("Tab")
    assert page.evaluate("new Set(seen).size") == stops
    assert page.evaluate("document.activeElement.ariaLabel") == "The whole map"

    page.focus("#rows .word:text-is('Fahrrad')")
    page.keyboard.press("Enter")
    page.keyboard.press("Shift+Tab")
    assert page.inner_text("#hint").startswith("Fahrrad → bicycle")
    assert "Escape releases" in page.inner_text("#how")
    page.keyboard.press("Escape")
    assert page.locator(".pinned").count() == 0
    page.keyboard.press("Space")
    assert page.locator(":focus.pinned[aria-pressed=true]").count() == 1
    top = page.evaluate("scrollY")
    page.keyboard.press("PageDown")
    page.wait_for_function("top => scrollY > top", arg=top)


def test_the_pickers_keep_their_picks_and_agree_with_the_caption(page, found):
    def picks():
        return [page.input_value(f"#{name}") for name in ("method", "layer")]

    page.set_content(found.to_html("max", layer=2))
    page.select_option("#method", "rollout")
    page.select_option("#kind", "encoder")
    assert picks() == ["rollout", "all"]
    page.select_option("#kind", "cross")
    page.select_option("#method", "occlusion")
    assert picks() == ["occlusion", "not used"]
    page.select_option("#kind", "decoder")
    assert picks() == ["mean", "2"]
    assert "occlusion, has only a cross map" in page.inner_text("#caption")
    page.select_option("#kind", "cross")
    assert picks() == ["occlusion", "not used"]


def test_sentences_have_their_own_lines_and_the_text_is_the_translators(
    page, explainer, translator
):
    text = "A <b>man</b> rides. A dog runs."
    page.set_content(explainer(text).to_html())
    assert page.inner_text("#result-text") == translator(text)
    sentences = page.inner_text("#rows").replace("</s>", "").splitlines()
    assert [x.strip() for x in sentences] == translator(["A man rides.", "A dog runs."])
    assert "2 sentences" in page.inner_text("#notes")
    page.hover("#rows .word:text-is('Hund')")
    assert page.inner_text("#hint").startswith("Hund → dog")


def test_on_a_phone_the_instructions_lead_and_the_map_scrolls(phone, explainer):
    link = '<a href="https://example.com/a/very/long/path/to/some/page.html">'
    phone.set_content(explainer("a dog " * 22 + "runs", f"Ein {link}Hund</a> rennt").to_html())
    assert phone.inner_text("#how").startswith("Tap a word")
    assert phone.locator("#how").bounding_box()["y"] < phone.locator("#kind").bounding_box()["y"]
    assert "This output was given" in phone.inner_text("#notes")
    assert phone.text_content("#rows-title") == "Given output"
    heights = "xs => xs.map(x => x.getBoundingClientRect().height)"
    assert min(phone.eval_on_selector_all("select, .word", heights)) >= 44
    for pins in (1, 0):
        phone.tap("#rows .word:text-is('rennt')")
        assert phone.locator(".pinned").count() == pins
    last_cell_shows = """cell => {
        cell.scrollIntoView({ block: "center", inline: "end" });
        const { x, y } = cell.getBoundingClientRect();
        return document.elementFromPoint(x + 5, y + 5) === cell;
    }"""
    assert phone.eval_on_selector("#matrix tr:last-child td:last-child", last_cell_shows)
    assert phone.locator("#matrix tr:last-child th").bounding_box()["width"] < 390 / 3
    assert phone.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_prefix_is_untested_and_a_cut_output_says_so(page, tmp_path):
    t5 = zoo.load(CHECKPOINTS / "t5", prefix="the cat:", min_length=3, max_length=3, raw=True)
    found = Explainer(t5)("the dog ran")
    assert found.untested("integrated_gradients") == found.untested("occlusion") == [0, 1, 5]
    page.set_content(found.to_html("occlusion"))
    assert page.locator("#columns .untested").all_inner_texts() == ["the", "cat:", "</s>"]
    page.hover("#columns .word:text-is('cat:')")
    assert page.inner_text("#hint") == "cat: was not tested."
    assert page.get_attribute("#matrix tr:last-child td >> nth=0", "title") == "not tested"
    assert "cut this output short" in page.inner_text("#notes")
    assert "</s>" not in page.inner_text("#rows")
    page.select_option("#method", "mean")
    assert page.locator(".untested").count() == 0
    found.save(tmp_path / "a.json", "occlusion")
    assert json.loads((tmp_path / "a.json").read_bytes())["untested"] == [0, 1, 5]
    found.save(tmp_path / "a.svg", "occlusion")
    assert "were not tested" in (tmp_path / "a.svg").read_text("utf-8")


def test_the_padding_after_a_clip_is_untested(page):
    whisper = zoo.load(CHECKPOINTS / "whisper", language="en")
    page.set_content(Explainer(whisper)(SOUND, "the dog").to_html("occlusion"))
    page.hover("#spoken .word:text-is('dog')")
    assert page.inner_text("#hint").endswith("The padding after the speech was not tested.")


def test_a_word_after_a_pause_is_drawn_and_played_when_it_is_said(phone):
    clip, resumes = with_a_pause(*(f"data/speech/an4/test/an{n}-menk-b.flac" for n in (422, 421)))
    transcriber = zoo.load("an4", beam_size=1, ctc_weight=0.0)
    phone.set_content(Explainer(transcriber)(clip).to_html())
    words = check_word_times(phone, transcriber, clip)
    after = next(word for word in words if word.start > resumes - 3)
    phone.locator("#spoken .word", has_text=re.compile(f"^{after.text}$")).last.tap()
    assert resumes <= player_time(phone) == pytest.approx(after.start)
    assert phone.locator("#lights .unheard").count() >= 1
    phone.eval_on_selector("audio", "audio => { audio.currentTime = 0.1; }")
    phone.wait_for_function("() => document.getElementById('speech').scrollLeft === 0")
    phone.eval_on_selector("audio", "audio => { audio.currentTime = 5.5; }")
    phone.wait_for_function("() => document.getElementById('speech').scrollLeft > 300")


def test_on_a_phone_labels_stay_in_view_and_arabic_runs_from_the_right(page, explainer):
    page.set_viewport_size({"width": 320, "height": 500})
    page.set_content(explainer("كلب " * 14 + "New York", "Ein Hund").to_html())
    lefts = [x.bounding_box()["x"] for x in page.locator("#columns .word").all()]
    assert (lefts[0] > lefts[1], lefts[14] < lefts[15]) == (True, True)
    page.eval_on_selector("#matrix", "table => { table.parentNode.scrollLeft = 200; }")
    assert page.locator("#matrix tr:nth-child(2) th").bounding_box()["x"] > 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_text_stays_text_in_a_notebooks_frame(page, explainer):
    words = ["</script><script>alert(1)</script>", "<!--", "'\"&lt;", "{script}", "$&", "كلب"]
    page.set_content(explainer(" ".join(words), "<img src=x>")._repr_html_())
    shown = page.frame_locator("iframe").locator("#columns .word")
    shown.first.wait_for()
    assert shown.all_inner_texts() == [*words, "</s>"]
    assert len(explainer("a " * 50, "b " * 30).to_html().encode()) < 3e6


def test_a_parallel_model_fills_in_pass_by_pass(page, command, tmp_path):
    model = ["--model", "multi30k-en-de-nat", "--iterations", 3]
    command("explain", *model, "--output", tmp_path / "a.html", SOURCE)
    page.goto((tmp_path / "a.html").as_uri())
    rows = page.locator("#canvases tr").all()
    length = rows[0].locator("td").count()
    assert f"Length: {length} tokens" in page.text_content("#canvases")
    assert [x.locator(".hidden").count() for x in rows] == [length * 2 // 3, length // 3, 0]
    tokens = [row.locator("td").all_inner_texts() for row in rows]
    assert rows[1].locator(".changed").count() == sum(map(str.__ne__, *tokens[:2]))
    spell = "xs => xs.map(x => (x.matches('.opens') ? ' ' : '') + x.textContent).join('')"
    written = rows[-1].locator("td:not(.merged)").evaluate_all(spell)
    assert written.split() == page.locator("#rows .word").all_inner_texts()
    assert "first pass" in page.inner_text("#caption")


@pytest.mark.slow
def test_speech_has_words_over_a_spectrogram_and_plays(page):
    name = "data/speech/ljspeech/audio/LJ001-0002.flac"  # 1.9 s
    clip, resumes = with_a_pause(name, name)
    transcriber = zoo.load("openai/whisper-tiny")
    found = Explainer(transcriber)(clip)
    assert found.attention["cross"].sum(axis=-1) == pytest.approx(1, abs=1e-4)
    page.set_content(found.to_html())
    words = check_word_times(page, transcriber, clip)
    assert [word.text for word in words[1:3]] == ["being", "comparatively"]
    shown = page.locator("#spoken .word")
    shown.nth(2).hover()
    strengths = lights(page, "lights")
    assert 0.4 < 0.08 * strengths.index(max(strengths)) < 1.3  # when that word is spoken
    assert re.match(r"comparatively → [\d.]+ s \(", page.inner_text("#hint"))
    assert page.locator("#times span").all_inner_texts() == [f"{x} s" for x in range(7)]
    page.locator("#spoken .word", has_text=re.compile("^[Ii]n$")).last.click()
    assert player_time(page) == pytest.approx(resumes, abs=0.15)
    assert page.evaluate("document.getElementById('spectrogram').naturalHeight") == 80
    play = "async (audio) => { await audio.play(); return audio.duration; }"
    assert page.eval_on_selector("audio", play) == pytest.approx(6.8, abs=0.05)
