"""The README of a pack, which the Hugging Face Hub shows as its data set card.

A *pack* is one language's dictionary and entity linker (the *wikifier*, or `wifi`), for others to download. The card is
made from the pack's manifest alone, which includes the manifests of the dictionary's build and of the wikifier.
"""

import json
from typing import Any

from mboe.packs.layout import Pack, table_of
from mboe_core.tables.catalog import RULES
from mboe_train.markdown import escaped, number, table

# The fields of a row of the wikifier's scores, in the order of the card's columns.
_SCORES = ("accuracy", "ambiguous_accuracy", "precision", "recall", "f1")


def _front_matter(pack: Pack, tables: list[str]) -> str:
    """Return the card's YAML header, in which each table is listed as a configuration for the Hub's data viewer."""
    configs = [{"config_name": name, "data_files": f"tables/{name}/*/*.parquet"} for name in tables]
    # The Hub takes only ISO 639 codes. Wikipedia has a few longer ones of its own, such as "simple".
    languages = {"language": [pack.lang]} if len(pack.lang) <= 3 else {}
    fields = {"license": "cc-by-sa-4.0", **languages, "tags": ["mboe", "entity-linking"], "configs": configs}
    # A JSON value is valid YAML.
    lines = [f"{name}: {json.dumps(value)}" for name, value in fields.items()]
    return "\n".join(["---", *lines, "---"])


def _facts(pack: Pack) -> list[tuple[str, str]]:
    """Return the rows of the card's first table, each a label and a value."""
    build = pack.build
    wikifier = pack.parts["wifi"].manifest
    totals = build["totals"]
    settings = build["settings"]
    # RULES says what each version of the rules for reading a dump added to the one before.
    rule_additions = [addition for version, addition in RULES.items() if version <= settings["rules"]]
    # Even without `--tables`, a pull fetches the two small tables that link pages across languages.
    download_bytes = sum(file.size for _, file in pack.files_to_fetch(with_tables=False))
    return [
        ("Dump", f"{build['wiki']}, {build['date'] or 'of no known date'}"),
        ("Articles", f"{totals['articles']:,}, of which {totals['articles_with_qid']:,} have a QID"),
        ("Mentions", f"{totals['mentions']:,}, from {totals['links']:,} links"),
        ("Built by", f"mboe {build['mboe']}, with {len(settings.get('templates', ())):,} templates expanded"),
        ("Rules", "; ".join(rule_additions) or "the first"),
        ("Pooled wikis", ", ".join(wikifier["pool"]) or "none"),
        ("Borrowed names", wikifier["lender"] or "none"),
        ("Threshold", str(wikifier["thresholds"]["wifi"])),
        ("Download", f"{download_bytes / 1e6:,.0f} MB, without `--tables`"),
        ("Unpacked", f"{pack.unpacked_bytes / 1e6:,.0f} MB"),
    ]


def _score_row(scores: dict[str, Any]) -> tuple[str, ...]:
    """Return the cells for one system's scores: its name, the number of links it was tested on, and each measure."""
    # `number` gives one decimal place, or an empty cell for None.
    measures = [number(scores[name]) for name in _SCORES]
    return (scores["system"], f"{scores['links']:,}", *measures)


def pack_card(pack: Pack) -> str:
    """Return the README, in Markdown: how to use the pack, what it holds, its test scores, and its licence."""
    build = pack.build
    wikifier = pack.parts["wifi"].manifest
    tables = sorted({name for name in map(table_of, pack.files) if name})
    facts = _facts(pack)
    scores = [_score_row(row) for row in wikifier["scores"] if row["split"] == "test"]
    header = ("System", "Links", "Right sense", "Of ambiguous links", "Precision", "Recall", "F1")
    if pack.has_tables:  # whether it has more than the two small tables that every pack has
        note_on_tables = " `mboe pull --tables` fetches all of them."
    else:
        note_on_tables = " The others are not in this pack."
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

It has the dictionary, the index of entities with their leads and English titles, the types, and the wikifier.
For classifiers, it has the words around the links to each entity, and a sample of paragraphs.
`manifest.json` has every setting, and each file's SHA-256.

DuckDB reads the tables where they lie, as in `from 'tables/interlanguage/*/*.parquet'`.
They are {", ".join(tables)}.{note_on_tables}

## Scores

They are in percent, against editors' links in {wikifier["articles"]["test"]:,} articles that the fit held out.
Editors leave many right links unmade, so a link where they made none is not judged.

{table(header, scores).strip()}

## Licence

It is made from the text of [Wikipedia](https://{pack.lang}.wikipedia.org), by its contributors, and is
shared as that is, under [CC BY-SA 4.0](https://creativecommons.org/licenses/by-sa/4.0/).
Wikidata's ids are under CC0.
"""
