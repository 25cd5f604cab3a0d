"""Rows beyond memory: batches, Parquet files and Dask collections."""
