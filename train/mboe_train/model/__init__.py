"""The classifier, and how it gets from documents to labels.

- `bag_of_entities.py` and `network.py`: the paper's equations 1 to 3, and 4. Read these first.
- `recipes.py` and `settings.py`: the variants of the model, and their settings.
- `splits.py`, `bags.py` and `examples.py`: from documents to tokens and bags of entities.
- `text_encoders.py` and `static_text.py`: from tokens to a text's vector.
- `predictor.py`: the prediction pipeline, which `neural.py` (the network) and `linear.py` (linear models) complete.
- `bag_weighting.py` and `mean_bags.py`: a linear model's mean of a bag, and each language's usual bag.
- `calibration.py`, `labels.py` and `adapter.py`: logits, decisions and metrics, and adaptation to a language.
"""
