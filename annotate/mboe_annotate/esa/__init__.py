"""Explicit Semantic Analysis (ESA; Gabrilovich and Markovitch, 2007): a text as the articles that it most resembles.

Mapping those articles to one hub language makes it cross-lingual (CL-ESA).
"""
