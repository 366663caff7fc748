"""A method that fails blames its fit only if the fit is damaged."""

import shutil

import polars as pl
import pytest

from mboe import Annotator, MboeError
from mboe_annotate.engine import Engine
from mboe_annotate.linking.linker import Linker
from mboe_core.saving.checksums import record_checksums

TEXTS = ["Then Marie Curie saw Mercury and Venus there."]


def fail_with_an_index_error(monkeypatch):
    monkeypatch.setattr(Engine, "_allowed", lambda *_: [][0])


@pytest.mark.parametrize("method", ["wifi", "nea", "esa"])
def test_an_index_error_is_not_blamed_on_a_sound_fit(wiki, monkeypatch, method):
    fail_with_an_index_error(monkeypatch)
    with pytest.raises(IndexError, match="list index out of range"):
        Annotator(wiki, method).annotate(TEXTS, "en")


def test_a_confidence_that_is_no_number_is_not_blamed_on_a_sound_fit(wiki, monkeypatch):
    monkeypatch.setattr(Linker, "described", lambda _, links: links.with_columns(confidence=pl.lit(float("nan"))))
    with pytest.raises(FloatingPointError, match="esa gave a confidence that is not a number"):
        Annotator(wiki, "esa").annotate(TEXTS, "en")


@pytest.mark.parametrize(
    ("method", "fit", "array"),
    [
        ("wifi", "wifi", "inlinks"),
        ("wifi", "types", "kinds"),
        ("esa", "esa", "entity"),
    ],
)
def test_the_error_names_the_damaged_file_and_the_fit_to_repeat(wiki, tmp_path, method, fit, array):
    data = shutil.copytree(wiki.path, tmp_path / "data", symlinks=True)
    path = data / "annotators/en" / fit / array
    path.write_bytes(b"\x7f" * path.stat().st_size)
    record_checksums(path.parent)
    with pytest.raises(MboeError, match=rf"{fit}/{array} seems to be damaged.*mboe fit {fit} --lang en --force"):
        Annotator(data, method, threshold=0).annotate(TEXTS, "en")


def test_after_a_failure_values_that_are_no_numbers_count_as_damage(wiki, tmp_path, monkeypatch):
    data = shutil.copytree(wiki.path, tmp_path / "data", symlinks=True)
    path = data / "annotators/en/esa/weight"
    path.write_bytes(b"\xff" * path.stat().st_size)
    record_checksums(path.parent)
    fail_with_an_index_error(monkeypatch)
    with pytest.raises(MboeError, match="esa/weight seems to be damaged"):
        Annotator(data, "esa").annotate(TEXTS, "en")
