"""Making text as it comes fit for matching, while the offsets in the results stay those of the user's strings."""
