"""Documents that show what the entities did, as in the paper's Figure 3."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from mboe.papers.results import featured
from mboe_train.model.recipes import BASELINE
from mboe_train.saved import saving
from mboe_train.training.runs import Run

EXAMPLES_PER_LANGUAGE, ENTITIES, CHARACTERS = 2, 3, 300
MAX_TRIED = 16


def _wrong(run: Run) -> dict[tuple[str, str], set[int]]:
    return {(row["split"], row["lang"]): set(map(int, row["wrong"].split())) for row in run.record()["scores"]}


def examples_of(runs: Sequence[Run], device: Any) -> list[dict[str, Any]]:
    """Documents that the featured recipe gets right, and first those that the baseline does not."""
    recipe = featured([run.settings.recipe for run in runs])
    run = next((run for run in runs if run.settings.recipe == recipe), None)
    if run is None:
        return []
    baseline = next((_wrong(other) for other in runs if other.settings.recipe == BASELINE), {})
    predictor = saving.load(run.path, run.folder, device)
    examples: list[dict[str, Any]] = []
    splits, wrong = run.task.scored(), _wrong(run)
    for key in [key for key in splits if key[1] != run.task.lang] or splits:
        if predictor.reader.shortfalls(splits[key]):
            continue
        fixed = sorted(baseline.get(key, set()) - wrong[key])
        positions = list(dict.fromkeys([*fixed, *(at for at in range(MAX_TRIED) if at not in wrong[key])]))[:MAX_TRIED]
        head = list(islice(splits[key], max(positions, default=-1) + 1))
        positions = [at for at in positions if at < len(head)]
        explained = predictor.predict([head[at] for at in positions], ENTITIES)["entities"].to_list()
        found = (
            {
                "model": run.name,
                "lang": key[1],
                "doc": head[at].id,
                "text": head[at].text[:CHARACTERS] + "…" * (len(head[at].text) > CHARACTERS),
                "label": head[at].label,
                "baseline_is_wrong": at in fixed if baseline else None,
                "entities": entities,
            }
            for at, entities in zip(positions, explained, strict=True)
            if entities
        )
        examples += islice(found, EXAMPLES_PER_LANGUAGE)
    return examples
