"""The matcher: finding a dictionary's mention keys in text, by hashing runs of tokens. It is compiled with numba.

Read `matching.py` first, which joins the steps. They are:

- `alphabet.py`: what each character folds to.
- `tokens.py`: cutting text into tokens, and the rolling hashes of phrases.
- `boundaries.py`: a language's rules on where a mention may start and end.
- `index.py` and `search.py`: the hashed index of the keys, and the search of a text for them.
- `stems.py` and `word_forms.py`: the same for keys that have a prefix or other endings.

The matcher has three users: `detection.py` lists the candidates of mentions, `occurrences.py` gives the annotators all
tokens and matches, and `counting.py` counts articles for link probability. `bulk_keys.py` and `hashed_words.py` are
helpers.
"""
