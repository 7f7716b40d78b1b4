"""Turns the user's data into rows that can be indexed. Private."""

from fastak.data._dataset import Dataset, inputs_of, targets_of
from fastak.data._read import encode_inputs, encode_rows, read
from fastak.data._samplers import in_order, padded_batches, shuffled_batches
from fastak.data._splits import CrossValidation, Fold, Splitting
from fastak.data._weighting import row_weights
from fastak.data.columns._arrays import as_array
from fastak.data.columns._concatenated import ConcatenatedArray
from fastak.data.columns._memory import allocate, memory_budget
from fastak.data.columns._sources import ColumnData, Source
from fastak.data.columns._strings import StringColumn
from fastak.data.columns._windows import Picked, WindowColumn
from fastak.data.episodes._episodes import Episodes
from fastak.data.loaders._directories import (
    image_dataset_from_directory,
    text_dataset_from_directory,
)
from fastak.data.loaders._streams import MAX_SECONDS, Stream, as_stream
from fastak.data.photos._files import list_images
from fastak.data.series._calendar import offset_from_json, offset_to_json
from fastak.data.specs._base import ArraySpec, InputSpec, Spec, Specs, TargetSpec
from fastak.data.specs._image import SMALLEST_PHOTO, ImageSpec
from fastak.data.specs._sequence import SequenceSpec
from fastak.data.specs._table import RawTable, TableSpec, cells_of
from fastak.data.specs._targets import UNSEEN, LabelSpec, ValueSpec, labelled
from fastak.data.specs._text import LONGEST, TextSpec, TextStats, open_text
from fastak.data.tables.cells._values import MISSING
