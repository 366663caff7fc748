"""The index that answers questions about entities without reading a table."""
