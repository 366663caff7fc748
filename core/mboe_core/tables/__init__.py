"""The Parquet tables: their DuckDB views, the connection that a build works in, and reading them by row group."""
