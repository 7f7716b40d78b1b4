"""A table's columns of text and of images, through pretrained networks."""

from __future__ import annotations

import dataclasses
from typing import Any

from keras import KerasTensor
from keras_tuner import HyperParameters

from fastak.blocks.image._augmentation import ImageAugmentation
from fastak.blocks.image._backbones import DefaultBackbone
from fastak.blocks.pretrained._base import PretrainedImageModel
from fastak.blocks.pretrained._named import is_named, named
from fastak.blocks.pretrained._text_encoders import TextCheckpoint
from fastak.blocks.tabular._tensors import TableTensors
from fastak.blocks.text._pretrained import text_vectors
from fastak.blocks.text._tensors import TextTensors

_MIN_WORDS = 5  # Untuned. A column with fewer words holds names or addresses, and not sentences.


def gains_from_encoders(table: TableTensors) -> bool:
    return bool(table.photos) or any(map(_is_prose, table.texts))


def encoded(
    hp: HyperParameters, table: TableTensors, family: str, pretrained: Any, *, always: bool
) -> tuple[TableTensors, list[KerasTensor]]:
    """Encode each column of photos or prose. Return the rest of the table, and the vectors.

    With `always`, every text column counts as prose. A checkpoint that the user names is used for
    the columns that it can read, either texts or photos.
    """
    texts = [text for text in table.texts if always or _is_prose(text)]
    for_texts = for_photos = None
    if is_named(pretrained):
        kinds = [TextCheckpoint] * bool(texts) + [PretrainedImageModel] * bool(table.photos)
        is_text = isinstance(named(pretrained, *kinds), TextCheckpoint)
        for_texts, for_photos = (pretrained, None) if is_text else (None, pretrained)
    backbone = DefaultBackbone(pretrained=for_photos)
    vectors = [text_vectors(hp, text, family, for_texts) for text in texts]
    vectors += [
        backbone._features(hp, x, family, lambda x: ImageAugmentation().build(hp, [x]))
        for x in table.photos
    ]
    rest = [text for text in table.texts if text not in texts]
    return dataclasses.replace(table, texts=rest, photos=()), vectors


def _is_prose(text: TextTensors) -> bool:
    return bool(text.extent.language) and text.extent.typical >= _MIN_WORDS
