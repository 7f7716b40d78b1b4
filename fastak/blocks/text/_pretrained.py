"""Texts through a pretrained encoder, frozen or fine-tuned."""

from __future__ import annotations

from typing import Any

import keras
from keras import KerasTensor
from keras_tuner import HyperParameters

from fastak.blocks.core._block import choose
from fastak.blocks.core._context import build_context
from fastak.blocks.core._frozen import FrozenBackbone
from fastak.blocks.core._helpers import set_lr_multiplier
from fastak.blocks.pretrained._families import FROZEN, TUNING_RATE, for_heads
from fastak.blocks.pretrained._named import is_named, named
from fastak.blocks.pretrained._text_encoders import TextCheckpoint
from fastak.blocks.text._tensors import TextTensors
from fastak.layers import CastToFloat32, Standardize, seeded

# Untuned. Subword pieces per word: the most that are read, and the usual number.
_MAX_PIECES, _USUAL_PIECES = 4, 1.3
_MIN_PIECE_CHARACTERS = 2  # Untuned. The average in words as long as addresses or DNA.
_TOKENISING_FLOPS = 1e5  # Untuned. The time to tokenise one character, expressed in flops.


def encode(hp: HyperParameters, text: TextTensors, family: str, pretrained: Any) -> Any:
    """Return a vector for each text, or a `LogitsBuilder` if the block feeds only heads."""
    x = text_vectors(hp, text, family, pretrained)
    with build_context() as context:
        if context.targets:
            return for_heads(x, gradient_free=family == FROZEN)
    return Standardize()(x) if family == FROZEN else x


def text_vectors(
    hp: HyperParameters, text: TextTensors, family: str, pretrained: Any
) -> KerasTensor:
    checkpoint, extent = _checkpoint(hp, text, family, pretrained), text.extent
    most = max(_MAX_PIECES * extent.words, extent.characters // _MIN_PIECE_CHARACTERS)
    length = min(extent.characters, most)
    typical = round(_USUAL_PIECES * (extent.typical or extent.words))

    def tokenised(strings: KerasTensor) -> KerasTensor:
        return checkpoint.vocabulary.tokenise(strings, extent.characters, length)

    def network(*, trainable: bool) -> keras.Model:
        ids = keras.Input((length,), dtype="float32" if trainable else "int32")
        model = keras.Model(ids, checkpoint.encoder(typical)(ids))
        if not trainable:
            model.trainable = False
        return model

    @seeded()
    def apply(strings: KerasTensor) -> KerasTensor:
        if family != FROZEN:  # a column of features is float32, which holds any id exactly
            return CastToFloat32()(tokenised(strings))
        return checkpoint.load_into(network(trainable=False))(tokenised(strings))

    width, flops, parameters = length, _TOKENISING_FLOPS * extent.characters, 0
    if family == FROZEN:
        (encoder := checkpoint.encoder(typical)).trainable = False
        width, flops, parameters = encoder.width, flops + encoder.row_flops, checkpoint.parameters
    with build_context() as context:
        key = f"{text.strings.name} {checkpoint.name} {family}"
        placeholder = keras.Input((width,))
        part = FrozenBackbone(key, placeholder, text.strings, apply, flops, parameters, "texts")
        x = context.frozen.setdefault(key, part).placeholder
        if family != FROZEN:
            model = set_lr_multiplier(network(trainable=True), TUNING_RATE)
            context.tuned.append((checkpoint, model))
            x = keras.layers.Rescaling(model.output.shape[1] ** 0.5)(model(x))
    return x


def _checkpoint(
    hp: HyperParameters, text: TextTensors, family: str, pretrained: Any
) -> TextCheckpoint:
    with build_context() as context:
        if is_named(pretrained):
            return context.need(named(pretrained, TextCheckpoint))
        return context.require(TextCheckpoint, _by_language(hp, text, family), None)


def _by_language(hp: HyperParameters, text: TextTensors, family: str) -> str:
    if text.extent.language == "other":
        return "multilingual"
    if family != FROZEN:
        return choose(hp, "encoder", None, ["minilm", "e5"], medium="e5")
    return choose(hp, "encoder", None, ["minilm", "e5", "mpnet"], deep="e5", fine="mpnet")
