"""The recipe for a user's own examples, when none is named."""

from collections.abc import Collection
from importlib.util import find_spec

from mboe_core.progress import say
from mboe_train.model.recipes import OF_FINE_TUNING

# `quick` is ahead on tens of examples, and fine-tuning draws level at several hundred.
ENOUGH_EXAMPLES = 500


def _choice(given: Collection[str], examples: int, device_name: str | None) -> tuple[str, str]:
    if asked := [name for name in ("encoder", *OF_FINE_TUNING) if name in given]:
        return "paper", f"--{asked[0].replace('_', '-')} is a setting of fine-tuning"
    if not find_spec("torch"):
        return "static", "torch is not installed"
    if examples < ENOUGH_EXAMPLES:
        return "quick", f"it does best with few examples, and there are {examples:,}"
    from mboe_core.devices import choose_device

    if choose_device(device_name).type == "cpu":
        return "quick", "fine-tuning would take many times as long on a CPU"
    return "paper", f"there is a GPU, and {examples:,} examples are enough to fine-tune on"


def chosen_recipe(given: Collection[str], examples: int, device_name: str | None) -> str:
    """`given` are the names of the settings that the user gave."""
    recipe, reason = _choice(given, examples, device_name)
    say(f"The recipe is '{recipe}', since {reason}. --recipe chooses another.")
    return recipe
