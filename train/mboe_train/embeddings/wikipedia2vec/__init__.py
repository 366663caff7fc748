"""Train vectors for words and entities in one space, as Wikipedia2Vec (Yamada et al., 2020) does, from built wikis.

`training.py` is the entry point, `corpus.py` reads the wikis' tables, and `skipgram.py` has the compiled updates.
"""
