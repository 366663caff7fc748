"""Named entity annotation (NEA): a named entity recogniser finds names, and each is then looked up in the dictionary.

Mapping the resulting articles to one hub language makes it cross-lingual (CL-NEA).
"""
