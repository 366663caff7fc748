"""The M-BoE (multilingual bag-of-entities) text classifier, its entity vectors, and its training.

Start with `model/network.py`, which has the paper's equations.

- `model/`: the classifiers, their settings, and the path from a document to its label.
- `embeddings/`: the ways to give an entity a vector.
- `tasks/` and `training/`: labelled data sets, and fitting a model to them.
- `saved/`: saving, loading and exporting models.

The modules at this level run Hugging Face encoders (`encoders.py` first), and analyse a model's errors.
"""
