"""From a checkpoint of BERT's kind, as `transformers` writes it, to a `TextEncoder`'s weights."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastak.blocks.pretrained._state_dict import Blocks, Counted, as_float32, norm

WINDOW = 128  # ids; the length that the sentence-transformers models were trained on
# For each `model_type`: the prefixes of the query, key and value, of the layer that mixes the
# heads, and of the norm after it; and the row of the first position.
_BERT = (
    *(f"attention.self.{part}" for part in ("query", "key", "value")),
    *("attention.output.dense", "attention.output.LayerNorm"),
)
_MPNET = (*(f"attention.attn.{part}" for part in "qkvo"), "attention.LayerNorm")
KINDS = {"bert": (_BERT, 0), "mpnet": (_MPNET, 2), "xlm-roberta": (_BERT, 2)}
# From this distance on, MPNet's attention uses the same bias.
_FARTHEST = 128


class Architecture(NamedTuple):
    """What a `config.json` says of a network's shape."""

    kind: str
    vocabulary: int
    width: int
    depth: int
    heads: int
    hidden: int
    epsilon: float

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Architecture:
        """Read a `config.json`. Raises `ValueError` if `TextEncoder` cannot run the network."""
        if (kind := config.get("model_type")) not in KINDS:
            raise ValueError(f"its architecture is {kind!r}, and fastak reads {', '.join(KINDS)}")
        for name, usual in (("hidden_act", "gelu"), ("position_embedding_type", "absolute")):
            if config.get(name, usual) != usual:
                raise ValueError(f"its {name} is {config[name]!r}, and fastak reads {usual!r}")
        return cls(
            kind,
            vocabulary=config["vocab_size"],
            width=config["hidden_size"],
            depth=config["num_hidden_layers"],
            heads=config["num_attention_heads"],
            hidden=config["intermediate_size"],
            epsilon=config["layer_norm_eps"],
        )


def encoder_weights(
    architecture: Architecture, state: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Convert PyTorch's state dict to weights under their names in `TextEncoder`."""
    state = Counted({_plain(name): array for name, array in state.items()})
    (query, key, value, mixing, mixing_norm), first = KINDS[architecture.kind]

    blocks = Blocks(state, "encoder.layer.{}.", architecture.depth)
    positions = state["embeddings.position_embeddings.weight"][first : first + WINDOW]
    segments = state.get("embeddings.token_type_embeddings.weight", np.zeros(1))
    weights = {
        "pieces": state["embeddings.word_embeddings.weight"],
        "positions": positions + segments[0],
        "norm": norm(state, "embeddings.LayerNorm"),
        **blocks.dense("attention", query, key, value),
        **blocks.dense("mixing", mixing),
        **blocks.dense("widening", "intermediate.dense"),
        **blocks.dense("narrowing", "output.dense"),
        "mixing_norm": blocks.norm(mixing_norm),
        "narrowing_norm": blocks.norm("output.LayerNorm"),
    }
    if architecture.kind == "mpnet":
        table = state["encoder.relative_attention_bias.weight"]
        weights["offsets"] = table.T[:, _distance_buckets(len(table))]
    state.check_used(spare=r"^(?!embeddings\.|encoder\.)|_ids$")  # heads, and ranges of numbers
    return as_float32(weights)


def _plain(name: str) -> str:
    """Strip the prefix that a model with a head adds to a name, and modernise old spellings."""
    name = re.sub(r"^(bert|mpnet|roberta)\.", "", name)
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")


def _distance_buckets(count: int) -> np.ndarray:
    """Return T5's bucket for each query and key: half for each side, and half of those exact."""
    ahead = np.arange(WINDOW) - np.arange(WINDOW)[:, None]
    exact, distance = count // 4, np.abs(ahead)
    growth = np.log2(np.maximum(distance, exact) / exact) / np.log2(_FARTHEST / exact)
    far = np.minimum(exact + (growth * exact).astype(int), 2 * exact - 1)
    return np.where(distance < exact, distance, far) + 2 * exact * (ahead > 0)
