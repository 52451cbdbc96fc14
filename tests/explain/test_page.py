"""The page in Chromium, offline. `ZOO_SCREENSHOTS=FOLDER` keeps a picture of each."""

import os
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import zoo
from tests.support import missing, shared
from zoo.explain import Explainer

SOURCE = "A man in a red shirt is riding a bicycle down the street."
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        missing("chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def page(browser, request):
    page, trouble = browser.new_page(offline=True, viewport={"width": 900, "height": 300}), []
    for event in ("pageerror", "console", "dialog"):
        page.on(event, trouble.append)
    page.on("request", lambda x: x.url.startswith(("file:", "data:")) or trouble.append(x.url))
    yield page
    if folder := os.environ.get("ZOO_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{request.node.name}.png"), full_page=True)
    assert not trouble


@pytest.fixture(scope="module")
def explainer(translator):
    return Explainer(translator)


def lights(page, side):
    return [float(x.get_attribute("title")) for x in page.locator(f"#{side} > *").all()]


def test_hovering_lights_the_weights_that_the_pickers_choose(page, explainer, tmp_path):
    found = explainer(SOURCE)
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


def test_it_says_what_it_shows_and_a_pin_outlasts_a_switch_and_back(page, explainer, tmp_path):
    found = explainer(SOURCE)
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
    assert f"length: {length} tokens" in page.text_content("#length")
    assert [x.locator(".hidden").count() for x in rows] == [length * 2 // 3, length // 3, 0]
    assert "Fahrrad" in rows[-1].inner_text()
    tokens = [row.locator("td").all_inner_texts() for row in rows]
    assert rows[1].locator(".changed").count() == sum(map(str.__ne__, *tokens[:2]))
    written = "".join(rows[-1].locator("td:not(.merged)").all_inner_texts())
    assert written == "".join(page.locator("#rows .word").all_inner_texts())
    assert "first pass" in page.inner_text("#caption")


@pytest.mark.slow
def test_speech_has_words_over_a_spectrogram_and_plays(page, tmp_path):
    clip = shared("data/speech/ljspeech/audio/LJ001-0002.flac")  # 1.9 s
    found = Explainer(zoo.load("openai/whisper-tiny"))(clip)
    assert found.attention["cross"].sum(axis=-1) == pytest.approx(1, abs=1e-4)
    found.save(tmp_path / "a.html")
    page.goto((tmp_path / "a.html").as_uri())
    words = page.locator("#spoken .word")
    assert words.all_inner_texts()[:3] == ["in", "being", "comparatively"]
    words.nth(2).hover()
    strengths = lights(page, "lights")
    assert 0.4 < 0.08 * strengths.index(max(strengths)) < 1.3  # when that word is spoken
    assert re.match(r"comparatively → [\d.]+ s \(", page.inner_text("#hint"))
    assert page.locator("#times span").all_inner_texts() == ["0 s", "1 s"]
    words.nth(2).click()
    assert 0.2 < page.eval_on_selector("audio", "audio => audio.currentTime") < 1
    assert page.evaluate("document.getElementById('spectrogram').naturalHeight") == 80
    play = "async (audio) => { await audio.play(); return audio.duration; }"
    page.click("h1")  # Sound needs a gesture.
    assert page.eval_on_selector("audio", play) == pytest.approx(1.9, abs=0.05)
