"""Twelve entities, four to a class. Their English and Japanese names have nothing in common."""

import json
import random

from tests import wikis

NAMES = {"en": [f"{letter}town" for letter in "abcdefghijkl"], "ja": list("山川海空森林雨雪星月花鳥")}
CLASSES = ["red", "green", "blue"]


def build(folder):
    for lang, names in NAMES.items():
        pages = {name.capitalize(): f"{CLASSES[number % 3]} " * 20 for number, name in enumerate(names)}
        kb = wikis.build(folder, pages, {title: f"Q{number}" for number, title in enumerate(pages, 1)}, lang)
    return kb


def rows(lang, count, entities=range(12)):
    generator = random.Random(count)
    chosen = [generator.choice(entities) for _ in range(count)]
    filler = ["some", "other", "words", "here"] if lang == "en" else list("のにはを")
    texts = []
    for n in chosen:
        text = f"{generator.choice(filler)} {NAMES[lang][n]} {generator.choice(filler)}"
        while text in texts:
            text += f" {generator.choice(filler)}"
        texts.append(text)
    return [
        {
            "text": text,
            "label": CLASSES[n % 3],
            "lang": lang,
            "entities": [f"Q{n + 1}"],
        }
        for n, text in zip(chosen, texts, strict=True)
    ]


def examples(lang, count, entities=range(12)):
    made = rows(lang, count, entities)
    return [row["text"] for row in made], [row["label"] for row in made]


def write(path, lang, count):
    path.write_text("".join(json.dumps(row | {"entities": None}) + "\n" for row in rows(lang, count)))
    return path
