"""A pack's README, which the Hub shows as its card."""

import json

from mboe.packs.layout import Pack
from mboe_core.tables.catalog import RULES
from mboe_train.markdown import escaped, number, table

_SCORES = ("accuracy", "ambiguous_accuracy", "precision", "recall", "f1")


def _front_matter(pack: Pack, tables: list[str]) -> str:
    """JSON's values are YAML's too. Each table is a configuration of the Hub's viewer."""
    configs = [{"config_name": name, "data_files": f"tables/{name}/*/*.parquet"} for name in tables]
    # The Hub takes only ISO's codes, and Wikipedia has a few of its own.
    languages = {"language": [pack.lang]} if len(pack.lang) <= 3 else {}
    fields = {"license": "cc-by-sa-4.0", **languages, "tags": ["mboe", "entity-linking"], "configs": configs}
    return "---\n" + "".join(f"{name}: {json.dumps(value)}\n" for name, value in fields.items()) + "---"


def pack_card(pack: Pack) -> str:
    build = pack.build
    wikifier = pack.parts["wifi"].manifest
    tables = sorted({name.split("/")[1] for name in pack.files if name.startswith("tables/")})
    totals = build["totals"]
    settings = build["settings"]
    facts = [
        ("Dump", f"{build['wiki']}, {build['date'] or 'of no known date'}"),
        ("Articles", f"{totals['articles']:,}, of which {totals['articles_with_qid']:,} have a QID"),
        ("Mentions", f"{totals['mentions']:,}, from {totals['links']:,} links"),
        ("Built by", f"mboe {build['mboe']}, with {len(settings.get('templates', ())):,} templates expanded"),
        ("Rules", "; ".join(gain for rules, gain in RULES.items() if rules <= settings["rules"]) or "the first"),
        ("Link graph", ", ".join([pack.lang, *wikifier["pool"]])),
        ("Threshold", str(wikifier["thresholds"]["wifi"])),
        ("Download", f"{sum(file.size for _, file in pack.wanted(False)) / 1e6:,.0f} MB, without `--tables`"),
        ("Unpacked", f"{pack.unpacked_bytes / 1e6:,.0f} MB"),
    ]
    held_out = (row for row in wikifier["scores"] if row["split"] == "test")
    scores = [(row["system"], f"{row['links']:,}", *(number(row[name]) for name in _SCORES)) for row in held_out]
    header = ("System", "Links", "Right sense", "Of ambiguous links", "Precision", "Recall", "F1")
    more = " `mboe pull --tables` fetches all of them." if pack.has_tables else " The others are not in this pack."
    return f"""{_front_matter(pack, tables)}

# {escaped(build["wiki"])} for mboe

This is a dictionary and an entity linker for one Wikipedia.
Give `mboe pull` this pack's id on the Hub, its URL or its folder.

```sh
mboe pull PACK
mboe annotate news.txt --lang {pack.lang} --hub en
```

{table(("Fact", "Value"), facts).strip()}

## Contents

It has the dictionary, the index of entities with their leads and English titles, the types, the wikifier, and a
sample of paragraphs from which a classifier weighs words.
`manifest.json` has every setting, and each file's SHA-256.

DuckDB reads the tables where they lie, as in `from 'tables/interlanguage/*/*.parquet'`.
They are {", ".join(tables)}.{more}

## Scores

They are in percent, on {wikifier["articles"]["test"]:,} of the wiki's own articles that the fit held out.

{table(header, scores).strip()}

## Licence

It is made from the text of [Wikipedia](https://{pack.lang}.wikipedia.org), by its contributors, and is
shared as that is, under [CC BY-SA 4.0](https://creativecommons.org/licenses/by-sa/4.0/).
Wikidata's ids are under CC0.
"""
