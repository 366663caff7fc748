import pytest

import mboe
from mboe_core import wording
from mboe_core.folder import DataFolder
from mboe_core.progress import progress, say, warn
from mboe_pipeline.sources.http import warn_of_missing_contact


@pytest.mark.parametrize(
    ("message", "in_python"),
    [
        ("Give --lang, as in --lang ja or --lang auto.", "Give `lang`, as in `lang='ja'` or `lang='auto'`."),
        ("Raise --max-length or --windows and wait.", "Raise `max_length` or `windows` and wait."),
        ("Put --dump first (--force replaces it).", "Put `dumps` first (`force=True` replaces it)."),
        ("The wiki's row ' --x y' is in /a/--b, and `pip --user` too.", None),
    ],
)
def test_in_python_a_message_names_arguments(message, in_python, monkeypatch):
    assert str(mboe.MboeError(message)) == (in_python or message)
    monkeypatch.setattr(wording.reader, "is_at_command_line", True)
    assert str(mboe.MboeError(message)) == message


def test_a_suggested_command_reaches_the_data_folder(tmp_path, monkeypatch):
    message = "Run `mboe fit wifi --lang fr`. `mboe train` makes one."
    DataFolder.at(tmp_path / "my data")
    worded = f"Run `mboe fit wifi --lang fr --data '{tmp_path}/my data'`. `mboe train` makes one."
    assert wording.worded(message) == wording.worded(worded) == worded
    monkeypatch.setenv("MBOE_DATA", str(tmp_path / "my data"))
    assert wording.worded(message) == message


def test_quiet_prints_nothing_and_hands_warnings_to_python(capsys):
    with mboe.quiet(), progress("working", 1, "steps") as advance:
        advance(1)
        say("news")
        with pytest.warns(UserWarning, match="a doubt"):
            warn("a doubt")
    say("afterwards")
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
