"""A generated wiki about space and music, in which only the context tells the senses of Mercury apart."""

import random

from tests import wikis

SUBJECTS = {
    "en": (["Venus", "Saturn", "Jupiter", "Neptune", "Pluto"], ["Guitar", "Piano", "Violin", "Trumpet", "Cello"]),
    "fr": (["Vénus", "Saturne", "Jupin", "Neptun", "Pluton"], ["Guitare", "Clavier", "Violon", "Trompette", "Basse"]),
    "ja": (["金星", "土星", "木星", "海王星", "冥王星"], ["ギター", "ピアノ", "バイオリン", "喇叭", "チェロ"]),
}
WORDS = {
    "en": (["orbit", "comet", "gravity", "telescope"], ["melody", "concert", "rhythm", "chorus"], ["and", "with", "of"]),
    "fr": (["orbite", "comète", "gravité", "lunette"], ["mélodie", "récital", "rythme", "refrain"], ["et", "avec", "de"]),
    "ja": (["軌道", "彗星", "重力", "望遠鏡"], ["旋律", "演奏会", "拍子", "合唱"], ["と", "の", "や"]),
}  # fmt: skip
PLANET = "Q101"
SINGER = "Q102"
CURIE = "Q103"
ONLY_FRENCH = "Q104"
MERCURY = ("Mercury (planet)", "Mercury (singer)")


def pages(lang, notes):
    generator = random.Random(lang)
    gap = "" if lang == "ja" else " "

    def article(side, links):
        words = [f"[[{title}]]" for title in generator.sample(SUBJECTS[lang][side], 3)] + links
        words += generator.choices(WORDS[lang][side], k=4)
        generator.shuffle(words)
        return gap.join(part for word in words for part in (generator.choice(WORDS[lang][2]), word)) + "."

    made = {title: article(side, []) for side in (0, 1) for title in (*SUBJECTS[lang][side], MERCURY[side])}
    items = {title: f"Q{number}" for number, title in enumerate(SUBJECTS[lang][0] + SUBJECTS[lang][1], 1)}
    items |= {MERCURY[0]: PLANET, MERCURY[1]: SINGER, "Marie Curie": CURIE}
    made |= dict.fromkeys(("Marie Curie", "1998", "May 13", "May 28", "Apollo 13"), "A page.")
    if lang == "fr":
        made["Camembert"] = "Un fromage."
        items["Camembert"] = ONLY_FRENCH
    rare = ["[[Marie Curie]]", "[[1998]]", "[[May 13]]", "[[Apollo 13]]", "[[Camembert]]"]
    for number in range(notes):
        side = int(number % 5 < 2)
        made[f"Note {number}"] = article(side, [f"[[{MERCURY[side]}|Mercury]]", generator.choice(rare)])
    return made, items


def build(folder):
    for lang, notes in (("en", 900), ("fr", 40), ("ja", 10)):
        kb = wikis.build(folder, *pages(lang, notes), lang)
    return kb


def write_names(path):
    generator = random.Random(0)
    lines = []
    for _ in range(60):
        given = generator.choice(["Marie", "Anna", "Omar"])
        family = generator.choice(["Curie", "Berg", "Diaz"])
        place = generator.choice(SUBJECTS["en"][0])
        lines += ["Then O", f"{given} B-PER", f"{family} I-PER", "saw O", f"{place} B-LOC", "there O", ". O", ""]
    path.write_text("\n".join(lines))
    return path
