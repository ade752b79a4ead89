"""Plumbing that knows nothing of traffic: files, tables, SQLite, the terminal, threads and Dask."""
