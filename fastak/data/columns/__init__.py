"""The column types that rows are gathered from."""
