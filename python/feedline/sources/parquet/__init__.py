"""Parquet files. pyarrow reads them, except for large binary cells, which are read by offset."""
