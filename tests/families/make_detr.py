"""Has transformers write a small DETR, and what it finds in a picture. Run it by hand."""

import json
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image

FOLDER = Path(__file__).parent / "checkpoints/detr"

if __name__ == "__main__":
    torch.manual_seed(0)
    resnet = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[16, 24], depths=[2, 1], out_features=["stage2"]
    )
    sizes = {"d_model": 16, "num_queries": 5, "id2label": dict(enumerate(["cat", "<b>", "dog"]))}
    for stack in ("encoder", "decoder"):
        sizes |= {f"{stack}_layers": 2, f"{stack}_ffn_dim": 24, f"{stack}_attention_heads": 2}
    config = transformers.DetrConfig(backbone_config=resnet, **sizes)
    model = transformers.DetrForObjectDetection(config).eval()
    for name, weight in model.state_dict().items():  # Norms too, so that a dropped one shows.
        spread = 1.0 if "query_position" in name else 0.1 if "backbone" in name else 0.3
        weight += spread * torch.randn_like(weight) if weight.is_floating_point() else 0
    processor = transformers.DetrImageProcessorPil(size={"shortest_edge": 40, "longest_edge": 60})
    model.save_pretrained(FOLDER)
    processor.save_pretrained(FOLDER)
    squares = np.random.default_rng(0).integers(0, 256, (3, 5, 3), "uint8")
    image = Image.fromarray(squares).resize((97, 58), Image.Resampling.BICUBIC)
    image.save(FOLDER / "picture.png")
    found = model(**processor(image, return_tensors="pt"))
    (objects,) = processor.post_process_object_detection(found, 0, [image.size[::-1]])
    (FOLDER / "outputs.json").write_text(
        json.dumps({k: x.tolist() for k, x in objects.items()}) + "\n"
    )
