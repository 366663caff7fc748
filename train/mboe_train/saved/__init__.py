"""Classifiers on disk.

- `saving.py`: save and load a model, which relies on the dictionaries and entity vectors of its data folder.
- `exporting.py` and `exported_vectors.py`: write an export, a copy of a model that has all that it needs.
- `sharing.py`: remove local paths and the user's private names from what may be shared.
- `card.py`: write the model card.
"""
