import json

from mboe_core.folder import MANIFEST
from mboe_core.saving.checksums import CHECKSUMS
from mboe_core.saving.drafts import write_manifest
from mboe_core.saving.files import replacing
from mboe_pipeline import publishing
from tests import wikis


def test_tidying_spares_the_draft_of_a_live_migration(tmp_path):
    (tmp_path / "earlier").mkdir()
    with replacing(tmp_path / "version") as draft:
        draft.mkdir()
        publishing.tidy(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["version"]


def test_a_build_that_is_too_damaged_to_upgrade_can_be_made_again(tmp_path):
    pages = {"Riga": "A city in [[Latvia]].", "Latvia": "A country."}
    items = {"Riga": "Q1"}
    wikis.build(tmp_path, pages, items, "en")
    (current,) = tmp_path.rglob("builds/en/current")
    manifest = json.loads((current / MANIFEST).read_bytes())
    write_manifest(current, manifest | {"format": 1})
    (current / CHECKSUMS).unlink()
    next(current.glob("tables/links/*")).write_bytes(b"cut")
    assert wikis.build(tmp_path, pages, items, "en").sql("select anchor from links").item() == "Latvia"
