"""From scanned shards to the published tables. DuckDB does the joins and counts, and spills when it must."""
