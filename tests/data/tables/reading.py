import numpy as np

from fastak.data.tables import ColumnConverter, select


def converted(frame, columns=None, cells=None):
    """Each useful column as a list of plain values, with None for missing."""
    cells = cells or ColumnConverter()
    columns = [c for c in columns or cells.infer(frame, "x") if c.type != "ignore"]
    result = {}
    for column, series in zip(columns, select(frame, [c.name for c in columns], "x"), strict=True):
        if column.type == "numerical":
            values = [
                None if np.isnan(v) else v for v in cells.numbers(series, column, "x").tolist()
            ]
        elif column.type == "date":
            dates = cells.dates(series, column, "x").tolist()
            values = [date and str(date).removesuffix(" 00:00:00") for date in dates]
        else:
            codes, found = cells.strings(series, column, "x")
            values = [None if code < 0 else found[code] for code in codes]
        result[column.name] = values
    return result


def cells_of(frame):
    """The frame as `read_table` left it, with None for null."""
    return frame.astype(object).where(frame.notna(), None).to_dict("list")
