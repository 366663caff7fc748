"""Linking text to Wikipedia in any language: the methods, their evaluation, and their uses.

The three methods are those of Zhang et al., "A Comparative Evaluation of Cross-lingual Text Annotation Techniques":
a wikifier (`wifi/`), named entity annotation (`nea/`) and Explicit Semantic Analysis (`esa/`). `methods.py` lists
them, and `engine.py` runs one.
"""
