"""CL-WIFI: an entity linker after Milne and Witten (2008), trained on the links of the wiki itself.

    text ──words──► Reading ──generators──► candidates ──features, model──► confidences ──wikifier──► Links

`wikifier.py` runs these steps: it proposes, scores and selects. `settings.py` has the constants that they use, and
`training/` fits a wiki.
"""
