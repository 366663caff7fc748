"""Borrowed names: the people, organisations, places and works of a larger wiki, the *lender*, in this wiki's language.

`transliteration.py` is the model of how this language spells the lender's words. `loan.py` has the arrays that a fit
keeps. With those, `readings.py` reads single words, and the generator in `borrowed_names.py` joins them into names. The
arrays are made by `training/lending.py` and `training/aligning.py`.
"""
