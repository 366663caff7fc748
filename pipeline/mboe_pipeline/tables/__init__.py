"""From the scanned pieces of a dump to the published tables. `derive.py` runs the steps in order.

DuckDB does the joins and counts, and spills to the disk when it must. The SQL uses a few of DuckDB's extensions: a
query that starts with `from` selects every column, `group by all` groups by every column that is not an aggregate, and
`semi join` and `anti join` keep the rows on the left that do and do not have a match.
"""
