"""Whole Wikipedias, generated from the sample, and mboe's commands measured on them."""
