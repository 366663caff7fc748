"""A model card, written from the model's manifest."""

import json
from typing import Any

from mboe_train.markdown import escaped, number, table
from mboe_train.model.labels import macro_f1
from mboe_train.model.recipes import CLOSED_FORM, recipe_named
from mboe_train.model.settings import Settings
from mboe_train.saved.sharing import LOCAL, shared_manifest

MAX_LISTED = 300  # labels


def _more(labels: list[Any]) -> list[str]:
    return [f"`manifest.json` has the other {len(labels) - MAX_LISTED:,} labels."] * (len(labels) > MAX_LISTED)


def _scores(record: dict[str, Any]) -> str:
    rows = record.get("scores")
    if not rows and not record["documents"]:
        return "It has not been tested."
    if not rows:
        return f"Its score on the development data is {100 * record['dev_score']:.1f}%. It has not been tested."
    return table(
        ("Split", "Language", "Documents", "Entities in each", f"{rows[0]['metric']}, %", "macro-F1, %", "Note"),
        (
            (
                *(row["split"], row["lang"], f"{row['documents']:,}"),
                *(number(row["entities_per_document"]), number(row["score"])),
                *(number(macro_f1(row.get("classes", ()))), row["note"] or ""),
            )
            for row in rows
        ),
    )


def _by_class(record: dict[str, Any]) -> list[str]:
    rows = [row for row in record.get("scores", ()) if row.get("classes")]
    scores = [{each["label"]: each["f1"] for each in row["classes"]} for row in rows]
    names = sorted({name for by_label in scores for name in by_label})
    header = ("F1, %", *(f"{row['split']} ({row['lang']})" for row in rows))
    shown = table(header, ((name, *(number(f1.get(name)) for f1 in scores)) for name in names[:MAX_LISTED]))
    return [shown, *_more(names)] if rows else []


def _training(manifest: dict[str, Any]) -> str:
    record = manifest["training"]
    if not record["documents"]:
        return "It had no examples, and goes by the names and descriptions of its labels."
    data = f" from '{escaped(record['task'])}'" if "task" in record else ""
    langs = ", ".join(f"'{lang}'" for lang in record.get("langs", [manifest["lang"]]))
    told = f"It was trained on {record['documents']:,} documents{data} in {langs}."
    if "history" in record:
        told += f" Development data chose epoch {record['best_epoch']} of {len(record['history'])}."
    if manifest["labels"]["multi_label"]:
        told += f" It gives each label whose probability is over {manifest['labels']['threshold']:g}."
    return told


def _contents(manifest: dict[str, Any]) -> list[str]:
    if "contents" in manifest:
        return ["## What this folder holds", "\n".join(f"- {escaped(part)}" for part in manifest["contents"])]
    names = f"all {manifest['names']:,} of your own names with their ids, and " if manifest["names"] else ""
    return [f"This folder holds {names}paths on the machine that trained it. To share the model, use `mboe export`."]


def model_card(name: str, manifest: dict[str, Any]) -> str:
    manifest = shared_manifest(manifest)
    settings = Settings(**manifest["settings"])
    encoder = settings.text_encoder
    is_given = manifest["recipe"]["entities"] in ("linker", "oracle")
    record = manifest["training"]
    labels = manifest["labels"]
    dictionary = manifest["dictionary"]
    front: dict[str, Any] = {"library_name": "mboe", "pipeline_tag": "text-classification"}
    front |= {} if encoder == LOCAL else {"base_model": encoder}
    needs = []
    recipe = recipe_named(settings.recipe)
    if stores := manifest.get("exported"):
        front["language"] = list(stores)
        wikis = ", ".join(f"{escaped(store['wiki'])} ({store['date'] or 'no known date'})" for store in stores.values())
        held = "scores" if recipe.method == CLOSED_FORM else "vectors"
        needs = [
            f"This folder has its entities' {held}, and the dictionaries of "
            f"{wikis}. They are made from Wikipedia, by its contributors, under "
            "[CC BY-SA 4.0](https://creativecommons.org/licenses/by-sa/4.0/). "
            f"Any other language is {recipe.without_dictionary}."
        ]
    elif manifest["embeddings"]:
        built = (
            f", trained with {escaped(dictionary['wiki'])} of {dictionary['date'] or 'no known date'}"
            if dictionary
            else ""
        )
        needs = [
            f"It needs the embeddings {escaped(manifest['embeddings']['name'])} and each language's dictionary{built}. "
            f"A language without one is {recipe.without_dictionary}."
        ]
    if adapted := manifest["adapted"]:
        needs.append(f"It is adapted from Wikipedia to: {', '.join(adapted)}. The scores below are without that.")
    if is_given:
        needs.append("It was trained on given entities, so give it a table with an `entities` column of QIDs.")
    parts = [
        "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in front.items()), "---"]),
        f"# {escaped(name)}",
        f"A {'multi' if labels['multi_label'] else 'single'}-label text classifier, made by mboe from "
        f"{escaped(encoder)} with the recipe `{manifest['settings']['recipe']}`. {_training(manifest)}",
        *(f"**{escaped(warning)}**" for warning in record["warnings"]),
        *needs,
        f"```sh\nmboe predict path/to/this/folder documents.{'jsonl' if is_given else 'txt'} "
        f"--lang {next(iter(stores or ()), manifest['lang'])}\n```",
        *_contents(manifest),
        "## Scores",
        _scores(record),
        *_by_class(record),
        "These come from one seed. They say nothing about other languages, or other kinds of text.",
        "## Labels",
        ", ".join(map(escaped, labels["names"][:MAX_LISTED])),
        *_more(labels["names"]),
        "## Settings",
        table(("Setting", "Value"), settings.in_use().items()),
    ]
    return "\n\n".join(parts) + "\n"
