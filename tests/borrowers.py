"""A generated English wiki, and a small one in Cyrillic that has pages for only a few of its people and towns."""

import random

import mboe
from tests import wikis

_CYRILLIC = str.maketrans("abdegiklmnoprstuvzABDEGIKLMNOPRSTUVZ", "абдегиклмнопрстувзАБДЕГИКЛМНОПРСТУВЗ")
_DRAWS = random.Random(0)


def _words(count):
    syllables = [consonant + vowel for consonant in "bdgklmnprstvz" for vowel in "aeiou"]
    return ["".join([*_DRAWS.choices(syllables, k=3), _DRAWS.choice("klmnrt")]).capitalize() for _ in range(count)]


PEOPLE = [f"{given} {family}" for given, family in zip(_words(200), _words(200), strict=True)]
TOWNS = _words(200)
ITEMS = {title: f"Q{number}" for number, title in enumerate([*PEOPLE, *TOWNS, "Lantern"], 1)}
SHARED = 60  # the first people, and the first towns, have a page in both wikis


def cyrillic(name):
    return name.translate(_CYRILLIC)


def _english():
    pages = dict.fromkeys(PEOPLE, "[[Category:Living people]]A page.")
    pages |= dict.fromkeys(TOWNS, "{{Infobox settlement}}A page.")
    pages["Lantern"] = "A page."
    for number in range(800):
        person = PEOPLE[number % len(PEOPLE)]
        pages[f"Note {number}"] = (
            f"Then [[{person}]] said so. She lives in [[{_DRAWS.choice(TOWNS)}]] now. It was a [[lantern]]."
        )
    # These make English ten times as large as the other wiki.
    return pages | {f"Stub {number}": "A page." for number in range(1000)}


def _small():
    people = list(map(cyrillic, PEOPLE[:SHARED]))
    towns = list(map(cyrillic, TOWNS[:SHARED]))
    pages = dict.fromkeys([*people, *towns], "Это статья.")
    for number, (person, town) in enumerate(zip(people, towns, strict=True)):
        pages[f"Заметка {number}"] = f"Потом [[{person}]] сказал это. Она живёт в [[{town}]]е теперь, а не тут."
    return pages, {cyrillic(title): ITEMS[title] for title in (*PEOPLE[:SHARED], *TOWNS[:SHARED])}


def build(folder):
    wikis.build(folder, _english(), ITEMS)
    kb = wikis.build(folder, *_small(), "ru")
    for lang in ("en", "ru"):
        mboe.fit("wifi", lang=lang, data=kb, workers=1)
    return kb
