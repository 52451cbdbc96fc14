import io
import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import zoo
from tests.export.serving import serve, strings
from tests.export.stand_in import StandIn, listening
from tests.support import ROOT, lines, shared
from zoo.data import images
from zoo.explain import Explainer
from zoo.export import export_saved_model
from zoo.export.graph import image as picture

FOLDER = ROOT / "tests/families/checkpoints/detr"
PICTURE = FOLDER / "picture.png"
# What a camera stores under each of EXIF's orientations, for the picture to come out upright.
STORED = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE"}
STORED |= {6: "ROTATE_90", 7: "TRANSVERSE", 8: "ROTATE_270"}


@pytest.fixture(scope="module")
def detector():
    return zoo.load(FOLDER, threshold=0)


def saved(image, form, **options):
    image.save(content := io.BytesIO(), form, **options)
    return content.getvalue()


def variants():
    """Files, each with the upright RGB picture that it shows."""
    image = Image.open(PICTURE)
    grey, few = image.convert("L"), image.quantize(64)
    for number, turn in STORED.items():
        exif = Image.Exif()
        exif[0x0112], exif.endian = number, "<>"[number % 2]
        form = ("JPEG", "PNG", "WEBP")[number % 3]
        turned = image.transpose(Image.Transpose[turn])
        yield saved(turned, form, exif=exif, quality=100, subsampling=0, lossless=True), image
    yield saved(image.convert("CMYK"), "JPEG", quality=100), image
    yield saved(grey, "JPEG", quality=100), grey.convert("RGB")
    yield saved(Image.fromarray(np.asarray(grey, "uint16") * 257), "PNG"), grey.convert("RGB")
    yield saved(few, "PNG"), few.convert("RGB")
    clear, on_white = np.array(image.convert("RGBA")), np.array(image)
    clear[:20], on_white[:20] = 0, 255
    for form in ("PNG", "WEBP"):
        yield saved(Image.fromarray(clear), form, lossless=True), Image.fromarray(on_white)


def test_it_finds_what_transformers_does_and_saves(detector, tmp_path):
    theirs = json.loads((FOLDER / "outputs.json").read_text())
    order = np.argsort(theirs["scores"])[::-1]
    detector.save(tmp_path)
    for found in (detector(PICTURE), zoo.load(tmp_path)(PICTURE, threshold=0)):
        assert [x.label for x in found] == [
            detector.stored.labels[theirs["labels"][i]] for i in order
        ]
        assert np.allclose([x.score for x in found], np.take(theirs["scores"], order), atol=1e-4)
        boxes = np.take(theirs["boxes"], order, 0).clip(0, [97, 58] * 2)
        assert np.allclose([x.box for x in found], boxes, atol=0.02)


def test_every_way_of_saving_a_picture_gives_its_pixels():
    in_graph = tf.function(picture.decode, [tf.TensorSpec([], tf.string)], autograph=False)
    for content, shown in variants():
        image, size = images.read_picture(content)
        assert size == shown.size
        for pixels in (image, in_graph(content)[0]):
            assert np.abs(np.asarray(pixels, int) - np.asarray(shown)).max() <= 4


def test_a_large_jpeg_is_decoded_small_but_keeps_its_size():
    image, size = images.read_picture(saved(Image.new("RGB", (1600, 800)), "JPEG"), enough=200)
    assert (image.size, size) == ((400, 200), (1600, 800))


def test_a_bad_file_fails_only_itself(command, capsys, tmp_path, monkeypatch):
    (tmp_path / "cut.png").write_bytes(PICTURE.read_bytes()[:900])
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic")
    Image.new("1", (100, 100)).save(tmp_path / "large.png")
    monkeypatch.setattr(images, "MOST_PIXELS", 9000)
    bad = [tmp_path / x for x in ("cut.png", "a.heic", "large.png", "absent.jpg")]
    with pytest.raises(SystemExit, match="1"):
        command("detect", "--model", FOLDER, "--json", "--threshold=0", *bad, PICTURE)
    printed, errors = capsys.readouterr()
    *failed, good = map(json.loads, printed.splitlines())
    assert (failed, len(good["objects"])) == ([None] * 4, 5)
    causes = ("damaged", "not a JPEG", "the limit is 9,000", "No such file")
    for line, path, cause in zip(errors.splitlines(), bad, causes, strict=True):
        assert (str(path) in line, cause in line) == (True, True)


def test_boxes_are_drawn_and_each_slots_attention_covers_the_picture(detector, tmp_path):
    detector(PICTURE, tmp_path / "a.png")
    assert (np.asarray(Image.open(tmp_path / "a.png")) != np.asarray(Image.open(PICTURE))).any()
    with pytest.raises(zoo.ZooError, match="the picture itself"):
        detector(tmp_path / "a.png", tmp_path / "a.png")
    found = Explainer(detector)(PICTURE)
    assert found.map().shape == (5, 5, 8)  # 36 by 60 pixels, in eighths
    assert np.allclose(found.map().sum(axis=(1, 2)), 1, atol=1e-5)
    found.objects[0] = found.objects[0]._replace(label="<b>")
    assert (found.to_html().count("<img"), "<b>" in found.to_html()) == (5, False)


@pytest.mark.slow
def test_an_export_reads_every_picture_and_gives_each_bad_row_a_status(detector, tmp_path):
    files = [content for content, _ in variants()]
    huge = bytearray(PICTURE.read_bytes())
    huge[16:24] = (30_000).to_bytes(4) * 2
    bad = [b"", b"text", files[1][:700], PICTURE.read_bytes()[:900], files[0][:40], bytes(huge)]
    export = export_saved_model(detector, tmp_path / "model")
    stand_in = StandIn(export)
    with listening(stand_in) as replica:
        there, here = (
            x(PICTURE, threshold=0) for x in (zoo.load(f"grpc://{replica}/model"), detector)
        )
    assert [x.label for x in there] == [x.label for x in here]
    assert np.allclose([x.box for x in there], [x.box for x in here], atol=0.01)
    (reply,) = serve(stand_in, ("serving_default", {"image": strings(*files, *bad)}))
    starts = [status[:7] for status in reply["status"]]
    assert starts == ["ok"] * len(files) + ["empty", "not a J", *["the pic"] * 3, "over 64"]
    assert reply["count"] == [5] * len(files) + [0] * len(bad)
    for row, found in enumerate(detector(files)):
        assert np.allclose(reply["scores"][row], [x.score for x in found], atol=0.004)
        assert np.allclose(
            np.sort(reply["boxes"][row], 0), np.sort([x.box for x in found], 0), atol=0.3
        )


@pytest.mark.slow
def test_the_published_model_finds_what_transformers_does():
    theirs = json.loads(lines("data/expected/detr-resnet-50.coco.jsonl")[0])
    found = zoo.load("facebook/detr-resnet-50")(shared(f"data/coco/images/{theirs['file']}"))
    assert [x.label for x in found] == [x["label"] for x in theirs["objects"] if x["score"] > 0.5]
    assert np.allclose([x.box for x in found], [x["box"] for x in theirs["objects"][:3]], atol=1)
