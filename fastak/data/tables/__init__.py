"""Reads tables as people save them into typed columns. Private."""

from fastak.data.tables.cells._categories import category, folded
from fastak.data.tables.cells._cells import ColumnConverter
from fastak.data.tables.cells._column import COLUMN_TYPES, Column
from fastak.data.tables.cells._doubts import warn_of_doubts
from fastak.data.tables.cells._names import as_name, hint, match, select
from fastak.data.tables.cells._parser import ALL_ROWS
from fastak.data.tables.files._read import is_parquet_folder, is_path, read_table
