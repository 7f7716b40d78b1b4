"""Writes the vectors that the tests compare fastak's text encoders with.

Usage: python benchmarks/reference_text.py  (needs transformers and PyTorch)
"""

import json

import torch
from _common import HERE
from transformers import AutoModel, AutoTokenizer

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


if __name__ == "__main__":
    recorded = {"texts": TEXTS} | {name: vectors(name) for name in REPOSITORIES}
    (HERE.parent / "tests" / "blocks" / "text_vectors.json").write_text(json.dumps(recorded) + "\n")
