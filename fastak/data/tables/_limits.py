"""Sizes far above real use, beyond which a table is refused rather than left to fill memory."""

MAX_COLUMNS = 50_000
MAX_CATEGORIES = 1_000_000
MAX_CELL_LENGTH = 10_000_000  # characters
MAX_FILE_BYTES = 8 * 2**30  # after decompression
MAX_SHEET_CELLS = 50_000_000


def check_columns(count: int, name: str) -> None:
    if count > MAX_COLUMNS:
        raise ValueError(
            f"{name} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Give one record a row, or select fewer columns."
        )


def check_bytes(count: int, name: str) -> None:
    if count > MAX_FILE_BYTES:
        raise too_large(name)


def too_large(name: str) -> ValueError:
    return ValueError(
        f"{name} holds more than {MAX_FILE_BYTES:,} bytes, which is the limit. "
        "Read the rows and columns you need into a DataFrame."
    )
