"""Results on their way to the user: rows about documents, and writing the user's own files."""
