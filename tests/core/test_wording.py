import pytest

import mboe
from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import inform, progress, warn
from mboe_pipeline.sources.http import warn_of_missing_contact


def test_a_suggested_command_reaches_its_own_data_folder_when_two_are_open(tmp_path, monkeypatch):
    first = mboe.KnowledgeBase(tmp_path / "my data")
    _ = mboe.KnowledgeBase(tmp_path / "other")
    with pytest.raises(mboe.MboeError, match=f"`mboe build fr --data '{tmp_path}/my data'`"):
        first.dictionary("fr")
    monkeypatch.setenv("MBOE_DATA", str(tmp_path / "my data"))
    assert DataFolder.at().command("build fr") == "`mboe build fr`"


def test_quiet_prints_nothing_and_hands_warnings_to_python(capsys):
    with mboe.quiet(), progress("working", 1, "steps") as advance:
        advance(1)
        inform("news")
        with pytest.warns(UserWarning, match="a doubt"):
            warn("a doubt")
    inform("afterwards")
    assert capsys.readouterr().err == "afterwards\n"


@pytest.mark.parametrize(
    ("host", "contact", "times"),
    [("dumps.wikimedia.org", "", 1), ("dumps.wikimedia.org", "a@example.org", 0), ("127.0.0.1", "", 0)],
)
def test_a_missing_contact_is_warned_of_once_and_only_for_wikimedia(host, contact, times, monkeypatch, capsys):
    monkeypatch.setenv("MBOE_CONTACT", contact)
    for name in ("enwiki", "jawiki"):
        warn_of_missing_contact(f"https://{host}/{name}")
    assert capsys.readouterr().err.count("MBOE_CONTACT") == times
