"""From a file or an array to a DataFrame of cells."""
