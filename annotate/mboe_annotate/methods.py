"""The names of the methods and the defaults of their commands, in a module that loads at once."""

from typing import Literal, get_args

Method = Literal["wifi", "nea", "esa"]
Fittable = Literal["wifi", "esa", "ner", "types"]
METHODS: tuple[str, ...] = get_args(Method)
FITTED: tuple[str, ...] = get_args(Fittable)
Algorithm = Literal["crf", "adaboost"]
Period = Literal["day", "week", "month", "year"]
TYPES, NO_TYPE = ("PER", "ORG", "LOC", "MISC"), "none"
TOPICS, SIMILAR, SAMPLE_SIZE = 20, 10, 50
