"""Tiny made-up checkpoints of pretrained models, in the files that the hub has."""

import itertools
import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

WORDS = ["awful", "great", "the", "film", "was", "oh", "tres", "ужасно", *"难吃好这个真,👍"]
RUNS = ["".join(run) for size in (1, 2, 3) for run in itertools.product("abc", repeat=size)][::2]
WIDTH = 16


def tokenizer(kind, *, lowercase=True):
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    if kind == "wordpiece":
        pieces = [*special, *WORDS, *RUNS, *(f"##{run}" for run in RUNS[1:]), "##a"]
        made = Tokenizer(models.WordPiece({p: n for n, p in enumerate(pieces)}, unk_token="[UNK]"))
        made.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
        made.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    else:
        pieces = [*special, "▁", *RUNS, *WORDS, *(f"▁{piece}" for piece in (*WORDS, *RUNS[::3]))]
        scores = -np.random.default_rng(0).uniform(2, 12, len(pieces))
        made = Tokenizer(models.Unigram(list(zip(pieces, scores, strict=True)), 1, False))
        made.normalizer = normalizers.NFKC()
        steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
        made.pre_tokenizer = pre_tokenizers.Sequence(steps)
    made.add_special_tokens(special)
    made.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return made


def described(made):
    """Its `tokenizer.json`. NFKC stands in for SentencePiece's table, which is mostly that."""
    return json.loads(made.to_str().replace('"NFKC"', '"Precompiled"'))


def checkpoint(folder, kind="wordpiece", *, lowercase=True, **config):
    made, rng, folder = tokenizer(kind, lowercase=lowercase), np.random.default_rng(0), Path(folder)
    state = {
        "embeddings.word_embeddings.weight": rng.normal(size=(made.get_vocab_size(), WIDTH)),
        "embeddings.position_embeddings.weight": rng.normal(0, 0.1, (128, WIDTH)),
    }
    kernels, norms = {}, ["embeddings"]
    for at in ("encoder.layer.0", "encoder.layer.1"):
        attention = ("self.query", "self.key", "self.value", "output.dense")
        kernels |= {f"{at}.attention.{name}": (WIDTH, WIDTH) for name in attention}
        kernels |= {f"{at}.intermediate.dense": (32, WIDTH), f"{at}.output.dense": (WIDTH, 32)}
        norms += [f"{at}.attention.output", f"{at}.output"]
    for name, shape in kernels.items():
        state |= {f"{name}.weight": rng.normal(0, 0.1, shape), f"{name}.bias": np.zeros(shape[0])}
    for name in norms:
        state[f"{name}.LayerNorm.weight"], state[f"{name}.LayerNorm.bias"] = np.eye(2)[
            0, :, None
        ] * np.ones(WIDTH)
    sizes = {"hidden_size": WIDTH, "intermediate_size": 32, "vocab_size": made.get_vocab_size()}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 2, "layer_norm_eps": 1e-12}
    folder.mkdir(exist_ok=True)
    save_file(
        {name: x.astype("float32") for name, x in state.items()}, folder / "model.safetensors"
    )
    (folder / "config.json").write_text(json.dumps({"model_type": "bert"} | sizes | config))
    (folder / "tokenizer.json").write_text(json.dumps(described(made)))
    return folder


def dinov2(folder, **config):
    rng, folder, at = np.random.default_rng(0), Path(folder), "encoder.layer.0"
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 1 + 5 * 5, WIDTH),
        **{f"{at}.layer_scale{n}.lambda1": (WIDTH,) for n in (1, 2)},
    }
    attention = ("attention.query", "attention.key", "attention.value", "output.dense")
    kernels = {f"{at}.attention.{name}": (WIDTH, WIDTH) for name in attention}
    kernels |= {f"{at}.mlp.fc1": (2 * WIDTH, WIDTH), f"{at}.mlp.fc2": (WIDTH, 2 * WIDTH)}
    kernels["embeddings.patch_embeddings.projection"] = (WIDTH, 3, 14, 14)
    for name, shape in kernels.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    state = {name: rng.normal(0, 0.1, shape) for name, shape in shapes.items()}
    for name in ("layernorm", f"{at}.norm1", f"{at}.norm2"):
        state |= {f"{name}.weight": np.ones(WIDTH), f"{name}.bias": np.zeros(WIDTH)}
    sizes = {"hidden_size": WIDTH, "mlp_ratio": 2, "patch_size": 14, "layer_norm_eps": 1e-6}
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    folder.mkdir(exist_ok=True)
    save_file({n: x.astype("float32") for n, x in state.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"model_type": "dinov2"} | sizes | config))
    return folder


def chronos(folder):
    rng, folder, at = np.random.default_rng(0), Path(folder), "encoder.block.0.layer"
    shapes = {"shared.weight": (2, WIDTH)}
    shapes |= {f"{at}.2.mlp.wi.weight": (32, WIDTH), f"{at}.2.mlp.wo.weight": (WIDTH, 32)}
    shapes |= {f"{at}.{n}.self_attention.{p}.weight": (WIDTH, WIDTH) for n in "01" for p in "qkvo"}
    for side, (first, last) in (("input", (3 * 4, WIDTH)), ("output", (WIDTH, 3 * 4))):
        for name, shape in (
            ("hidden", (32, first)),
            ("output", (last, 32)),
            ("residual", (last, first)),
        ):
            layer = f"{side}_patch_embedding.{name}_layer"
            shapes |= {f"{layer}.weight": shape, f"{layer}.bias": shape[:1]}
    state = {name: rng.normal(0, 0.1, shape) for name, shape in shapes.items()}
    for name in ("encoder.final_layer_norm", *(f"{at}.{n}.layer_norm" for n in range(3))):
        state[f"{name}.weight"] = np.ones(WIDTH)
    own = {"input_patch_size": 4, "input_patch_stride": 4, "context_length": 64}
    own |= {"quantiles": [0.1, 0.5, 0.9], "use_arcsinh": True, "use_reg_token": True}
    config = {"architectures": ["Chronos2Model"], "model_type": "t5", "chronos_config": own}
    config |= {"d_model": WIDTH, "d_ff": 32, "num_layers": 1, "num_heads": 2, "rope_theta": 1e4}
    config |= {"dense_act_fn": "relu", "layer_norm_epsilon": 1e-6}
    folder.mkdir(exist_ok=True)
    save_file({n: x.astype("float32") for n, x in state.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def resnet(folder, stages):
    """One of timm's with two convolutions a unit, and no config.json."""
    kernels, before = {"conv1": (64, 3, 7, 7)}, 64
    for stage, count in enumerate(stages):
        for index in range(count):
            at, width = f"layer{stage + 1}.{index}", 64 << stage
            kernels |= {f"{at}.conv1": (width, before, 3, 3), f"{at}.conv2": (width, width, 3, 3)}
            kernels |= {f"{at}.downsample.0": (width, before, 1, 1)} if width != before else {}
            before = width
    shapes = {"fc.weight": (10, 512)}
    for name, shape in kernels.items():
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        shapes |= {f"{name}.weight": shape, f"{norm}.num_batches_tracked": ()}
        for part in ("weight", "bias", "running_mean", "running_var"):
            shapes[f"{norm}.{part}"] = shape[:1]
    save_file({n: np.ones(s, "float16") for n, s in shapes.items()}, folder / "model.safetensors")
    return folder
