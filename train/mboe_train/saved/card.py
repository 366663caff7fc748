"""Write a model card: the README.md of a saved or exported classifier, in the Hugging Face Hub's format.

Everything in it comes from the model's manifest (see `saving.py`). These entries are the less obvious:

    training   the record of training. Its `scores` has a row for each split and language, and a row's `classes` has
               the scores of each label. Those are percentages, but its `dev_score` is from 0 to 1. Only a model that
               was trained in epochs has a `history`, with an entry for each.
    names      the number of the user's own names for entities that the model was saved with
    adapted    the languages for which `mboe adapt` has added an adapter
    exported   only in an export (a self-contained copy): the wiki and date of each language's dictionary
    contents   only in an export: a line that describes each of its parts

A recipe is a named variant of the classifier. Its `without_dictionary` is a phrase, such as "read as text alone", for
what happens to a language that has no dictionary.
"""

import json
from typing import Any

from mboe_train.markdown import escaped, number, table
from mboe_train.model.labels import macro_f1
from mboe_train.model.recipes import CLOSED_FORM, Recipe, recipe_named
from mboe_train.model.settings import Settings
from mboe_train.saved.sharing import LOCAL, shared_manifest

MAX_LISTED_LABELS = 300


def _unlisted_labels_note(labels: list[Any]) -> list[str]:
    """Return a paragraph that points to the labels that the card has no space for, or no paragraph if all fit."""
    if len(labels) <= MAX_LISTED_LABELS:
        return []
    return [f"`manifest.json` has the other {len(labels) - MAX_LISTED_LABELS:,} labels."]


def _scores_table(record: dict[str, Any]) -> str:
    """Return a table of the scores for each split and language, or a sentence if the model has not been tested."""
    rows = record.get("scores")
    if not rows and not record["documents"]:
        return "It has not been tested."  # a zero-shot model, which has no development score either
    if not rows:
        return f"Its score on the development data is {100 * record['dev_score']:.1f}%. It has not been tested."
    header = ("Split", "Language", "Documents", "Entities in each", f"{rows[0]['metric']}, %", "macro-F1, %", "Note")
    cells = [
        (
            row["split"],
            row["lang"],
            f"{row['documents']:,}",
            number(row["entities_per_document"]),
            number(row["score"]),
            number(macro_f1(row.get("classes", ()))),
            row["note"] or "",
        )
        for row in rows
    ]
    return table(header, cells)


def _f1_by_label(record: dict[str, Any]) -> list[str]:
    """Return the paragraphs for a table of F1, with a row for each label and a column for each split and language."""
    splits = [row for row in record.get("scores", ()) if row.get("classes")]
    if not splits:
        return []
    header = ["F1, %"]
    columns = []  # each is a dict from a label to its F1
    for split in splits:
        header.append(f"{split['split']} ({split['lang']})")
        columns.append({scores["label"]: scores["f1"] for scores in split["classes"]})
    labels = sorted({label for column in columns for label in column})
    rows = []
    for label in labels[:MAX_LISTED_LABELS]:
        cells = [number(column.get(label)) for column in columns]
        rows.append((label, *cells))
    return [table(header, rows), *_unlisted_labels_note(labels)]


def _training_summary(manifest: dict[str, Any]) -> str:
    """Return a few sentences on the training data, the chosen epoch and any decision threshold."""
    record = manifest["training"]
    if not record["documents"]:
        return "It had no examples, and goes by the names and descriptions of its labels."
    from_task = f" from '{escaped(record['task'])}'" if "task" in record else ""
    langs = ", ".join(f"'{lang}'" for lang in record.get("langs", [manifest["lang"]]))
    summary = f"It was trained on {record['documents']:,} documents{from_task} in {langs}."
    if "history" in record:
        summary += f" Development data chose epoch {record['best_epoch']} of {len(record['history'])}."
    if manifest["labels"]["multi_label"]:
        summary += f" It gives each label whose probability is over {manifest['labels']['threshold']:g}."
    return summary


def _folder_contents(manifest: dict[str, Any]) -> list[str]:
    """Return the paragraphs that list an export's parts, or that warn of the private data in any other model."""
    if "contents" in manifest:
        return ["## What this folder holds", "\n".join(f"- {escaped(part)}" for part in manifest["contents"])]
    names = f"all {manifest['names']:,} of your own names with their ids, and " if manifest["names"] else ""
    return [f"This folder holds {names}paths on the machine that trained it. To share the model, use `mboe export`."]


def _front_matter(manifest: dict[str, Any], encoder: str) -> str:
    """Return the YAML block of metadata that the Hub reads. Its values are written as JSON, which is valid YAML."""
    metadata: dict[str, Any] = {"library_name": "mboe", "pipeline_tag": "text-classification"}
    if encoder != LOCAL:  # LOCAL stands for a path on the user's machine, and is no Hub id
        metadata["base_model"] = encoder
    if manifest.get("exported"):
        metadata["language"] = list(manifest["exported"])
    lines = [f"{key}: {json.dumps(value)}" for key, value in metadata.items()]
    return "\n".join(["---", *lines, "---"])


def _dictionaries_note(manifest: dict[str, Any], recipe: Recipe) -> list[str]:
    """Return a paragraph on the dictionaries and entity vectors that an export holds, or that another model needs.

    A model that uses no entities gets no paragraph.
    """
    if dictionaries := manifest.get("exported"):
        wikis = ", ".join(
            f"{escaped(source['wiki'])} ({source['date'] or 'no known date'})" for source in dictionaries.values()
        )
        # A linear model's export stores each entity's scores for the labels, in place of its vector.
        row_kind = "scores" if recipe.method == CLOSED_FORM else "vectors"
        return [
            f"This folder has its entities' {row_kind}, and the dictionaries of "
            f"{wikis}. They are made from Wikipedia, by its contributors, under "
            "[CC BY-SA 4.0](https://creativecommons.org/licenses/by-sa/4.0/). "
            f"Any other language is {recipe.without_dictionary}."
        ]
    if not manifest["embeddings"]:
        return []
    trained_with = ""
    # This entry names the wiki and the date of the training language's dictionary.
    if source := manifest["dictionary"]:
        trained_with = f", trained with {escaped(source['wiki'])} of {source['date'] or 'no known date'}"
    return [
        f"It needs the embeddings {escaped(manifest['embeddings']['name'])} and each language's dictionary"
        f"{trained_with}. A language without one is {recipe.without_dictionary}."
    ]


def model_card(name: str, manifest: dict[str, Any]) -> str:
    """Return the card of the model `name`, as Markdown. It names no local path."""
    manifest = shared_manifest(manifest)  # removes the local paths
    settings = Settings(**manifest["settings"])
    encoder = settings.text_encoder
    record = manifest["training"]
    labels = manifest["labels"]
    # These recipes are trained on an entity linker's links or on gold entities, and not on detected candidates.
    expects_given_entities = manifest["recipe"]["entities"] in ("linker", "oracle")

    notes = _dictionaries_note(manifest, recipe_named(settings.recipe))
    if adapted := manifest["adapted"]:
        notes.append(f"It is adapted from Wikipedia to: {', '.join(adapted)}. The scores below are without that.")
    if expects_given_entities:
        notes.append("It was trained on given entities, so give it a table with an `entities` column of QIDs.")

    example_file = "documents.jsonl" if expects_given_entities else "documents.txt"
    exported_langs = list(manifest.get("exported") or ())
    example_lang = exported_langs[0] if exported_langs else manifest["lang"]
    paragraphs = [
        _front_matter(manifest, encoder),
        f"# {escaped(name)}",
        f"A {'multi' if labels['multi_label'] else 'single'}-label text classifier, made by mboe from "
        f"{escaped(encoder)} with the recipe `{manifest['settings']['recipe']}`. {_training_summary(manifest)}",
        *(f"**{escaped(warning)}**" for warning in record["warnings"]),
        *notes,
        f"```sh\nmboe predict path/to/this/folder {example_file} --lang {example_lang}\n```",
        *_folder_contents(manifest),
        "## Scores",
        _scores_table(record),
        *_f1_by_label(record),
        "These come from one seed. They say nothing about other languages, or other kinds of text.",
        "## Labels",
        ", ".join(map(escaped, labels["names"][:MAX_LISTED_LABELS])),
        *_unlisted_labels_note(labels["names"]),
        "## Settings",
        table(("Setting", "Value"), settings.in_use().items()),
    ]
    return "\n\n".join(paragraphs) + "\n"
