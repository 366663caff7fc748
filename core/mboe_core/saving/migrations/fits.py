"""The steps for fits."""

from collections.abc import Callable

from mboe_core.saving.drafts import Draft

STEPS: dict[tuple[str, int], Callable[[Draft], None]] = {}
