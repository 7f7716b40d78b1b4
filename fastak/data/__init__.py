"""From the user's arrays to rows that can be indexed. Private."""

from fastak.data._dataset import Dataset, encode_inputs, encode_rows, inputs_of, read, targets_of
from fastak.data._image import ImageSpec
from fastak.data._samplers import Sampler, ShuffledRows, in_order
from fastak.data._sources import ArraySource, Source, Values
from fastak.data._specs import ArraySpec, InputSpec, Spec, Specs
from fastak.data._splits import Fold, Splitting
from fastak.data._strings import Strings
from fastak.data._table import TableSpec
from fastak.data._targets import LabelSpec, TargetSpec, ValueSpec
from fastak.data._text import TextSpec

__all__ = [
    "ArraySource",
    "ArraySpec",
    "Dataset",
    "Fold",
    "ImageSpec",
    "InputSpec",
    "LabelSpec",
    "Sampler",
    "ShuffledRows",
    "Source",
    "Spec",
    "Specs",
    "Splitting",
    "Strings",
    "TableSpec",
    "TargetSpec",
    "TextSpec",
    "ValueSpec",
    "Values",
    "encode_inputs",
    "encode_rows",
    "in_order",
    "inputs_of",
    "read",
    "targets_of",
]
