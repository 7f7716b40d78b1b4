"""A table inside a graph, before a block has chosen how to encode it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from keras import KerasTensor
from keras.layers import GlobalAveragePooling2D

from fastak.blocks.core._helpers import LAST, concatenate, mask_of
from fastak.blocks.core._structured import StructuredInput
from fastak.blocks.image._input import pixels_of
from fastak.blocks.text._tensors import TextTensors, embed
from fastak.data import TableSpec
from fastak.data.tables import Column
from fastak.layers import (
    CALENDAR,
    Calendar,
    ColumnEmbedding,
    GapFlags,
    HashBytes,
    Lookup,
    MaskedPooling,
    OneHot,
    Recentre,
    RobustScale,
    Standardize,
)

_MAX_FLAGS = 32  # Untuned. The most one-hot flags for a column, since every step repeats them.


@dataclass
class TableTensors(StructuredInput):
    """A table's numbers, categories, texts and photos, kept apart.

    Attributes:
        numbers: The numerical columns, with NaN for gaps, and the dates as their `CALENDAR`.
        gaps: The indices in `numbers` that had gaps in training.
        ids: The category ids. Each column's are bounded by its entry in `sizes`.
        columns: The source table's columns, if the tensors came from a table.
        places: The index in `numbers` of each numerical column, by name.
    """

    numbers: KerasTensor | None
    gaps: Sequence[int] = ()
    ids: KerasTensor | None = None
    sizes: Sequence[int] = ()
    texts: Sequence[TextTensors] = ()
    photos: Sequence[KerasTensor] = ()
    columns: Sequence[Column] = ()
    places: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, raw: Mapping[str, KerasTensor], spec: TableSpec) -> TableTensors:
        numbers, places, place = [], {}, 0
        for part, layer in (("numbers", None), ("wide_numbers", Recentre), ("dates", Calendar)):
            numbers += [layer()(raw[part]) if layer else raw[part]] if part in raw else []
            for column in spec.groups.get(part, ()):
                places[column.name] = place
                place += len(CALENDAR) if part == "dates" else 1
        ids = Lookup(spec.sizes)(HashBytes()(raw["categories"])) if spec.sizes else None
        strings = [x for part, x in raw.items() if part.startswith("text")]
        texts = [TextTensors(*pair) for pair in zip(strings, spec.extents, strict=True)]
        photos = [pixels_of(raw[part], own) for part, own in spec.images.items()]
        gaps = sorted(places[name] for name in spec.gaps)
        joined = concatenate(numbers) if numbers else None
        return cls(joined, gaps, ids, spec.sizes, texts, photos, spec.columns, places)

    def filled(self, scale: bool = True) -> list[KerasTensor]:
        """Return the numbers with their gaps filled, and flags for the gaps, where these exist."""
        if self.numbers is None:
            return []
        flags = [GapFlags(self.gaps)(self.numbers)] if self.gaps else []
        return [RobustScale(scale)(self.numbers), *flags]

    def embedded(self, width: int = 8) -> list[KerasTensor]:
        """Return learned embeddings of the categories and the texts."""
        found = [] if self.ids is None else [ColumnEmbedding(self.sizes, width)(self.ids)]
        for text in self.texts:
            words = embed(text.ids(5000), 5000, 4 * width)
            found.append(MaskedPooling(maximum=True)(words, mask_of(words)))
        return found

    def colours(self) -> list[KerasTensor]:
        """Return each photo's mean colour, which is all that a model without a network can use."""
        return [Standardize()(GlobalAveragePooling2D(**LAST)(x)) for x in self.photos]

    @property
    def one_hot_width(self) -> int:
        numbers = 0 if self.numbers is None else self.numbers.shape[-1] + len(self.gaps)
        return numbers + sum(min(size, _MAX_FLAGS) for size in self.sizes)

    def one_hot(self) -> KerasTensor:
        """Return one vector per row or step, with one-hot categories, which need no training."""
        flags = (
            [] if self.ids is None else [OneHot([min(n, _MAX_FLAGS) for n in self.sizes])(self.ids)]
        )
        return concatenate([*self.filled(), *flags])

    def _plain(self) -> KerasTensor:
        return concatenate([*self.filled(), *self.embedded(), *self.colours()])
