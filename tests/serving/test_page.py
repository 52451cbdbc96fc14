"""The page in Chromium, at a phone's width. `ZOO_SCREENSHOTS=FOLDER` keeps a picture of each."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import zoo
from tests.serving.servers import TRANSLATOR, Gate, in_thread, wait_until
from tests.support import missing

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(tmp_path_factory, wav):
    if not shutil.which("chromium"):
        missing("chromium on the PATH")
    (path := tmp_path_factory.mktemp("microphone") / "speech.wav").write_bytes(wav)
    microphone = [f"--use-fake-{x}-for-media-stream" for x in ("ui", "device")]
    flags = [*QUIET, *microphone, f"--use-file-for-fake-audio-capture={path}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def page(browser, request):
    page, trouble = browser.new_page(viewport={"width": 320, "height": 640}), []
    for event in ("pageerror", "dialog"):
        page.on(event, trouble.append)
    page.on("console", lambda x: "status of 4" in x.text or trouble.append(x.text))
    page.on("request", lambda x: "://127.0.0.1:" in x.url or trouble.append(x.url))
    yield page
    if folder := os.environ.get("ZOO_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{request.node.name}.png"), full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.close()
    assert not trouble


def press(page, name):
    """Tabs to the control whose text starts with `name`, and presses Enter."""
    for _ in range(30):
        if page.evaluate(
            "(x => x.matches('a, button') ? x.textContent : '')(document.activeElement)"
        ).startswith(name):
            return page.keyboard.press("Enter")
        page.keyboard.press("Tab")
    pytest.fail(f"the keyboard cannot reach {name}")


def download(page, name):
    with page.expect_download() as started:
        press(page, f"Download {name}")
    assert started.value.suggested_filename == name
    return started.value.path().read_text("utf-8")


def drop(page, section, name, text):
    script = """([name, text]) => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([text], name));
        return transfer;
    }"""
    page.dispatch_event(
        section, "drop", {"dataTransfer": page.evaluate_handle(script, [name, text])}
    )


def test_text_and_a_recording_by_keyboard(page, server, translator, an4, wav):
    text = (
        "A dog <img src=x onerror=alert(1)> runs. Собака бежит по улице и лает на кошку во дворе."
    )
    page.goto(server.url)
    expect(page.locator("#translate")).to_be_visible()
    for _ in range(3):
        page.keyboard.press("Tab")
    page.keyboard.insert_text(text)
    press(page, "Translate")
    expected = translator.search(text)[0][0]
    expect(page.locator("#translate .result")).to_have_text(expected.text)
    expect(page.locator("#translate .warnings li")).to_have_text(list(expected.warnings))
    assert expected.warnings and download(page, "translation.txt") == expected.text

    page.get_by_label("Transcript format").press("ArrowDown")
    with page.expect_file_chooser() as chooser:
        press(page, "Choose a recording")
    cut = wav[: len(wav) // 2]
    chooser.value.set_files({"name": "talk.wav", "mimeType": "audio/wav", "buffer": cut})
    expect(page.locator("#transcribe .warnings")).to_contain_text("cut short")
    assert download(page, "talk.srt") == an4.transcribe(cut, timestamps=True)[0].to_srt()


def test_the_microphone(page, server):
    page.goto(server.url)
    expect(page.locator("#transcribe")).to_be_visible()
    press(page, "Use the microphone")
    expect(page.locator("#transcribe .result")).not_to_be_empty()
    press(page, "Stop the microphone")
    expect(page.locator("#transcribe .status")).to_have_text("Done.")
    assert download(page, "captions.txt") == page.locator("#transcribe .result").text_content()


def test_a_dropped_document_with_a_key_progress_and_cancelling(page):
    loaded = zoo.load(TRANSLATOR, batch_size=2)
    gate = Gate(loaded)
    with in_thread({"model": loaded}, "key") as server:
        page.goto(server.url)
        expect(page.get_by_label("API key")).to_be_focused()
        page.keyboard.type("wrong\n")
        expect(page.locator("#notice")).to_contain_text("missing or wrong")
        page.keyboard.press("ControlOrMeta+a")
        page.keyboard.type("key\n")
        expect(page.locator("#translate")).to_be_visible()
        expect(page.locator("#transcribe")).to_be_hidden()

        drop(page, "#translate", "a.pdf", "%PDF")
        expect(page.locator("#translate .error")).to_contain_text("file format not supported")
        document = "# A dog runs.\n\nTwo men are sitting on a bench.\n"
        drop(page, "#translate", "notes.md", document)
        gate.release(1)
        expect(page.locator("#translate progress")).to_have_attribute("value", "0.5")
        press(page, "Cancel")
        expect(page.locator("#translate .status")).to_have_text("Cancelled.")
        wait_until(lambda: not server.service.queue.jobs)

        gate.release()
        drop(page, "#translate", "notes.md", document)
        expect(page.locator("#translate .status")).to_have_text("Done.")
        translated = "# Ein Hund rennt.\n\nZwei Männer sitzen auf einer Bank.\n"
        assert download(page, "notes_de.md") == translated
