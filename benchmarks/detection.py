"""A detector beside transformers' pipeline: agreement, mAP and time, as whole processes.

python benchmarks/detection.py images instances.json --peer_python PYTHON

transformers needs timm and torchvision for this model, so it may live in another environment.
"""

import argparse
import contextlib
import io
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

PEER = """
import json, sys
from pathlib import Path
import torch, transformers
from PIL import Image
name, *files = sys.argv[1:]
processor = transformers.AutoImageProcessor.from_pretrained(name)
model = transformers.AutoModelForObjectDetection.from_pretrained(name)
for file in files:
    image = Image.open(file).convert("RGB")
    with torch.inference_mode():
        outputs = model(**processor(image, return_tensors="pt"))
    (found,) = processor.post_process_object_detection(outputs, 0, [image.size[::-1]])
    rows = zip(*(found[key].tolist() for key in ("labels", "scores", "boxes")))
    objects = [{"label": model.config.id2label[x], "score": y, "box": z} for x, y, z in rows]
    print(json.dumps({"file": file, "objects": objects}), flush=True)
"""


def timed(command: list[str]) -> tuple[list[dict], float, float]:
    """Each picture's objects, the whole time, and that for each picture after the first."""
    started, rows, moments = time.perf_counter(), [], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            rows.append(json.loads(line))
            moments.append(time.perf_counter())
    if process.returncode:
        sys.exit(f"{command[0]} failed")
    return rows, time.perf_counter() - started, float(np.mean(np.diff(moments)))


def overlap(one: list[float], other: list[float]) -> float:
    a, b = np.reshape(one, (2, 2)), np.reshape(other, (2, 2))
    shared = np.prod(np.maximum(np.minimum(a[1], b[1]) - np.maximum(a[0], b[0]), 0))
    return shared / (np.prod(a[1] - a[0]) + np.prod(b[1] - b[0]) - shared)


def mean_precision(rows: list[dict], annotations: Path) -> float:
    truth = COCO(str(annotations))
    images = {x["file_name"]: x["id"] for x in truth.dataset["images"]}
    kinds = {x["name"]: x["id"] for x in truth.dataset["categories"]}
    found = [
        {
            "image_id": images[Path(row["file"]).name],
            "category_id": kinds[x["label"]],
            "score": x["score"],
            "bbox": [*x["box"][:2], *np.subtract(x["box"][2:], x["box"][:2]).tolist()],
        }
        for row in rows
        for x in row["objects"]
        if x["label"] in kinds
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        (evaluation := COCOeval_faster(truth, truth.loadRes(found), "bbox")).run()
    return 100 * evaluation.stats[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("annotations", type=Path)
    parser.add_argument("--model", default="facebook/detr-resnet-50")
    parser.add_argument("--peer_python", default=sys.executable)
    arguments = parser.parse_args()
    files = sorted(map(str, arguments.images.glob("*.jpg")))
    ours = [sys.executable, "-m", "zoo", "detect", "--json", "--threshold=0", "--model"]
    commands = {"ours": ours, "transformers": [arguments.peer_python, "-c", PEER]}
    results = []
    for name, command in commands.items():
        rows, whole, each = timed([*command, arguments.model, *files])
        score = mean_precision(rows, arguments.annotations)
        print(f"{name:13} mAP {score:.2f}  {whole:.1f} s in all  {each:.2f} s a further picture")
        results.append(rows)
    matched = [
        any(x["label"] == y["label"] and overlap(x["box"], y["box"]) > 0.95 for x in own["objects"])
        for own, theirs in zip(*results, strict=True)
        for y in theirs["objects"]
        if y["score"] > 0.7
    ]
    print(f"{sum(matched)} of its {len(matched)} detections over 0.7 have one of ours")


if __name__ == "__main__":
    main()
