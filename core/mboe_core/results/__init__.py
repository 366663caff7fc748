"""Results on their way to the user: frames of rows about documents, plots, CSV, and safe writing of output files."""
