"""A category has one spelling, in Python and in the RE2 rules of a model exported with strings."""

import numpy as np
import pandas as pd
import pytest

from fastak.data import MISSING, Specs
from fastak.data.specs._table import TableSpec
from fastak.data.tables import Column, ColumnConverter
from fastak.serving._signature import signatures_of
from fastak.serving._strings import _reader
from tests.helpers import numpy, only_tensorflow

MARKERS = (-200, "not asked")
# By the column's format: each cell and its spelling, which is "" for missing.
CASES = {
    None: {
        **{cell: cell for cell in ("Paris", "paris", "北京", "007", "12E3", "1,5", "-3", "0.25")},
        " a b\t": "a b",
        "\xa0a\xa0b": "a b",
        "\ufeffa\u200b": "a",
        "true": "True",
        "FALSE": "False",
        "truer": "truer",
        "1.0": "1",
        "1.": "1",
        "-20.00": "-20",
        "100": "100",
        "0.10": "0.1",
        "01.0": "01.0",
        "-200": "",
        "-200.0": "",
        " not asked": "",
        "Not asked": "Not asked",
        **{cell: "" for text in MISSING for cell in (text, text.upper())},
    },
    "boolean": {"1": "True", "1.0": "True", "0": "False", "TRUE": "True", "2": "2", "?": ""},
    "00000": {"7": "00007", "501.0": "00501", "00501": "00501", "123456": "123456", "A1": "A1"},
}


def in_python(cells, column):
    codes, found = ColumnConverter(MARKERS).strings(pd.Series(cells), column, "x")
    return [found[code] if code >= 0 else "" for code in codes]


def in_re2(cells, column):
    spec = TableSpec((column,), (), MARKERS, None, sizes=(2,), extents=(), wide=(), gaps=())
    (signature,) = signatures_of(Specs((spec,), ()))
    layer = _reader(signature, column, "uint8")[2]
    return [bytes(row).rstrip(b"\0").decode() for row in numpy(layer.call(np.array(cells, object)))]


@pytest.mark.parametrize("spell", [in_python, pytest.param(in_re2, marks=only_tensorflow)])
@pytest.mark.parametrize("form", CASES)
def test_spellings(spell, form):
    cells = list(CASES[form])
    spelled = spell(cells, Column("v", "categorical", form))
    assert dict(zip(cells, spelled, strict=True)) == CASES[form]
