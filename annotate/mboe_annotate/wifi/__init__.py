"""CL-WIFI: an entity linker after Milne and Witten (2008), trained on the links of the wiki itself.

It finds the mentions in a text, which are phrases that could be links. One boosted model, the disambiguator, chooses
each mention's sense. A second, the detector, decides whether to link it. `wikifier.py` runs these steps, and
`learning.py` fits them.
"""
