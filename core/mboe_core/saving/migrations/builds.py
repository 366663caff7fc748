"""The steps for builds, and for loads of Wikidata."""

from collections.abc import Callable

from mboe_core.saving.drafts import Draft


def _gain_checksums(_: Draft) -> None:
    """Version 1 differs only in that it may have no checksums, and finishing the draft records them."""


STEPS: dict[tuple[str, int], Callable[[Draft], None]] = {
    ("build", 1): _gain_checksums,
    ("sitelinks", 1): _gain_checksums,
}
