"""Finding mention keys in text, by hashing runs of tokens."""
