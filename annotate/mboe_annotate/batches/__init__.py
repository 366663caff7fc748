"""Working on many texts at once: cutting them into sections, and grouping and counting rows in plain arrays."""
