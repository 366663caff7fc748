"""A generated wiki of people, places, organisations and common things. Only English has categories and infoboxes."""

import random

import mboe
from tests import wikis

TRUMP = "Q22686"
CARDS = "Q47883"
KIM_NOVEL = "Q2001"
WHO = "Q2002"
ABE = "Q2003"
GIVEN = ["Anna", "Omar", "Marie", "Paul", "Lena"]
FAMILY = ["Berg", "Diaz", "Curie", "Novak", "Sato", "Kim"]
PEOPLE = [f"{given} {family}" for given in GIVEN for family in FAMILY]
PLACES = [f"{start}{end}" for start in ("Nor", "Sul", "Wel", "Ash", "Bel", "Cor") for end in ("ton", "ford", "wick")]
FIRMS = [f"{start}{end}" for start in ("Vex", "Zen", "Opt", "Lum") for end in ("ion", "ara", "ix")]
THINGS = ["orchestra", "harbour", "bicycle", "lantern", "carpet", "engine"]
NAMED = {
    "Donald Trump": (TRUMP, "ドナルド・トランプ", "[[Category:1946 births]]"),
    "Shinzo Abe": (ABE, "安倍晋三", "[[Category:1954 births]]"),
    "Trump (cards)": (CARDS, "トランプ", ""),
    "Kim (novel)": (KIM_NOVEL, "少年キム", ""),
    "Global Health Office": (WHO, "世界保健局", "{{Infobox organization}}"),
    "Monday": ("Q105", "月曜日", ""),
    "Japan": ("Q17", "日本", ""),
}
ITEMS = {title: f"Q{number}" for number, title in enumerate([*PEOPLE, *PLACES, *FIRMS], 3001)}
ITEMS |= {title: qid for title, (qid, *_) in NAMED.items()}


def _english(notes):
    generator = random.Random(0)
    pages = dict.fromkeys([*PEOPLE, *PLACES, *FIRMS, *map(str.capitalize, THINGS)], "")
    # Two in three have a page that says what they are. The others must be learned.
    for titles, text in (
        (PEOPLE, "[[Category:Living people]]"),
        (PLACES, "{{Infobox settlement}}"),
        (FIRMS, "{{Infobox company}}"),
    ):
        pages |= {title: f"{text}A page." for at, title in enumerate(titles) if at % 3}
    pages |= {title: f"{text}A page." for title, (*_, text) in NAMED.items()}
    pages["Words"] = "And then she saw it in the end."
    rare = [
        "Then [[Donald Trump]] said so.",
        "It was a [[Trump (cards)|trump]].",
        "She read [[Kim (novel)|Kim]].",
        "It was on [[Monday]].",
    ]
    rare += ["Then [[Shinzo Abe]] said so.", "She joined [[Global Health Office]] too.", "She lives in [[Japan]] now."]
    for number in range(notes):
        person, place, firm, thing = map(generator.choice, (PEOPLE, PLACES, FIRMS, THINGS))
        pages[f"Note {number}"] = (
            f"Then [[{person}]] said so. She lives in [[{place}]] now. She joined [[{firm}]] too. It was a [[{thing}]]. {rare[number % 7]}"
        )
    return pages


def build(folder):
    wikis.build(folder, _english(140), ITEMS)
    french = dict.fromkeys(ITEMS, "") | {f"Note {at}": f"On voit [[{title}]] ici." for at, title in enumerate(ITEMS)}
    wikis.build(folder, french, ITEMS, "fr")
    japanese = {title: qid for qid, title, _ in NAMED.values()}
    lines = [
        "[[ドナルド・トランプ]]大統領は語った。",
        "[[安倍晋三]]首相は語った。",
        "[[トランプ]]で遊ぶ。",
        "[[日本]]は[[月曜日]]に勝った。",
    ]
    kb = wikis.build(
        folder, dict.fromkeys(japanese, "") | {f"記事{at}": lines[at % 4] for at in range(40)}, japanese, "ja"
    )
    for lang in ("ja", "fr", "en"):
        mboe.fit("wifi", lang=lang, data=kb, workers=1)
    mboe.fit("ner", lang="en", data=kb, workers=1)
    return kb
