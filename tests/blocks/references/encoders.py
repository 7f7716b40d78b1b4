"""Writes the vectors that the tests compare fastak's text encoders and DINOv2 with.

Usage: python -m tests.blocks.references.encoders  (needs transformers and PyTorch)
"""

import json

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from tests.helpers import ROOT

REPOSITORIES = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "e5": "intfloat/e5-small-v2",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
TEXTS = [
    "Where is my new card? It still hasn't arrived.",
    "送餐很快。味道也不错",
    " ".join(f"{n} and" for n in range(35)),  # long enough for MPNet's far buckets
]


def vectors(name: str) -> list[list[float]]:
    tokenizer = AutoTokenizer.from_pretrained(REPOSITORIES[name])
    model, found = AutoModel.from_pretrained(REPOSITORIES[name]).eval(), []
    for text in TEXTS:
        with torch.no_grad():
            given = tokenizer("query: " * (name == "e5") + text, return_tensors="pt")
            mean = model(**given).last_hidden_state[0].mean(0)
        found.append([round(value, 6) for value in (mean / mean.norm())[::48].tolist()])
    return found


def image_vector() -> list[float]:
    """DINOv2's class token and mean patch, for a pattern that is wider than it is high."""
    y, x, channel = np.mgrid[:84, :154, :3]
    pixels = (x * (channel + 1) + y * x // 16) % 256 / 255
    scaled = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    with torch.no_grad():
        (tokens,) = model(torch.tensor(scaled[None]).float().permute(0, 3, 1, 2)).last_hidden_state
    return [round(value, 5) for value in torch.cat([tokens[0], tokens[1:].mean(0)])[::24].tolist()]


if __name__ == "__main__":
    recorded = {"texts": TEXTS} | {name: vectors(name) for name in REPOSITORIES}
    for name, found in (("text_vectors", recorded), ("dinov2_vector", image_vector())):
        (ROOT / "tests" / "blocks" / f"{name}.json").write_text(json.dumps(found) + "\n")
