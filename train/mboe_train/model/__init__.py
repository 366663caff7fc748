"""The classifier, and how it gets from documents to labels. Read `network.py` first: it has the paper's equations.

- `recipes.py` and `settings.py`: the variants of the model, and their settings.
- `splits.py`, `bags.py` and `examples.py`: from documents to tokens and bags of entities.
- `predictor.py`: the prediction pipeline, which `neural.py` (the network) and `linear.py` (linear models) complete.
- `static_text.py` and `wiki_statistics.py`: text vectors without a network, and per-language statistics.
- `labels.py`, `distance.py` and `adapter.py`: decisions and metrics, calibration, and adaptation to a language.
"""
