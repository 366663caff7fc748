"""The kinds of name that the wikitext scanner knows. Each is a *domain* of one `NameTable`, which `syntax.py` fills."""

from mboe_core.native import name_table

PREFIX = 1  # what stands before the colon of a link's target, such as "Category" or "fr"
TAG = 2
ENTITY = name_table.ENTITY  # HTML entities, such as "nbsp"
TEMPLATE = 4
TEMPLATE_FAMILY = 5  # the part before the hyphen of templates such as "lang-fr"
FUNCTION = 6  # parser functions, such as "formatnum"
VARIANT = 7  # a language's script variants, such as "zh-hans"
FILE_TYPE = 8
WORDS = 9  # each list of words that templates use is a domain of its own, from this one up
