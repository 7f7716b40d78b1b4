"""From tables as people save them to typed columns. Private."""

from fastak.data.tables.cells._cells import ColumnConverter
from fastak.data.tables.cells._column import COLUMN_TYPES, Column
from fastak.data.tables.cells._names import select
from fastak.data.tables.files._read import is_path, read_table

__all__ = ["COLUMN_TYPES", "Column", "ColumnConverter", "is_path", "read_table", "select"]
