"""What is known of a column after training."""

from __future__ import annotations

from dataclasses import dataclass

COLUMN_TYPES = ("numerical", "categorical", "date", "text", "image", "ignore")


@dataclass(frozen=True)
class Column:
    """A column's type. Saved models store it, so it holds JSON values only.

    Attributes:
        type: One of `COLUMN_TYPES`.
        format: How training wrote the cells, which settles what later data leaves ambiguous.
            For numbers "0.0" or "0,0", with any unit after a space ("0 kg"); for dates "dmy",
            "mdy" or "time"; for categories "boolean", or "00000" for codes of that many digits,
            or "NA" or "None" if that is a category; for images the height and width to read them
            at, and the value of white in files of over 8 bits, such as "224x224x4095".
        reason: Why the column is ignored.
    """

    name: str
    type: str
    format: str | None = None
    reason: str = ""
