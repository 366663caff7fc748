"""Tasks that download their data, from a Hub on loopback."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import polars as pl
import pytest

import mboe
from mboe import MboeError
from mboe.demo.mirror import write_mirror
from mboe_train.tasks.ted import read_ted
from tests import hub, towns, wikis

TOPICS = {
    "science": {"en": "Mars and Jupiter", "fr": "Mars et Jupiter", "ja": "火星と木星"},
    "global issues": {"en": "Japan and France", "fr": "Japon et France", "ja": "日本とフランス"},
}


def write_release(folder, date="20160408", codes=("en", "fr", "fr-ca", "ja", "de")):
    folder.mkdir(parents=True)
    for code in codes:
        talks = []
        for number in [*range(1, 41), *range(1500, 1506)]:
            topic, texts = list(TOPICS.items())[number % 2]
            keywords = f"talks, {topic}" if code == "en" else "traduit"
            text = f"{texts.get(code, code)} {number**5}"
            head = f"<talkid>{number}</talkid><keywords>{keywords}</keywords>"
            lines = f'<transcription><seekvideo id="0">{text}</seekvideo></transcription>'
            talks.append(f'<file id="{number}"><head>{head}{lines}</head><content>{text}</content></file>')
        with zipfile.ZipFile(folder / f"ted_{code}-{date}.zip", "w") as archive:
            archive.writestr(f"ted_{code}-{date}.xml", f"<xml>{''.join(talks)}</xml>")
    return folder


def against(server, cache, command):
    environment = os.environ | {"HF_ENDPOINT": server.url, "HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "0"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_the_full_release_has_englishs_labels_and_the_built_languages(tmp_path):
    write_release(tmp_path / "xml")
    task = read_ted(tmp_path, "en", ["fr", "ru"])
    assert (len(task.train) + len(task.dev), list(task.tests)) == (40, [("test", "en"), ("test", "fr")])
    talk = task.tests["test", "fr"][1]
    assert (talk.id, talk.text, talk.label) == ("1501", f"Japon et France {1501**5}", ["global"])
    (tmp_path / "xml/ted_fr-20160408.zip").write_bytes(b"cut")
    with pytest.raises(MboeError, match="not a whole zip"):
        read_ted(tmp_path, "en", ["fr"])


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        (["pt", "pt-br", "zh", "zh-cn", "zh-tw"], {"pt": "pt-br", "zh": "zh-cn", "zh-yue": "zh"}),
        (["pt", "zh"], {"pt": "pt", "zh-yue": "zh"}),
    ],
)
def test_the_full_releases_own_codes_lead_to_the_right_wikipedias(tmp_path, codes, expected):
    write_release(tmp_path / "xml", codes=["en", *codes])
    task = read_ted(tmp_path, "en", ["pt", "zh", "zh-yue"])
    code_read = {lang: talks[0].text.split()[0] for (_, lang), talks in task.tests.items() if lang != "en"}
    assert code_read == expected


def test_an_empty_folder_is_told_the_one_command_that_builds_what_is_needed(tmp_path):
    with pytest.raises(MboeError, match="Run `mboe build en fr ja --data"):
        mboe.train("ted", data=tmp_path)


@pytest.mark.system
def test_from_an_empty_folder_make_builds_fetches_trains_and_scores(encoder, tmp_path):
    write_mirror(tmp_path / "mirror")
    write_release(tmp_path / "XML_releases/xml")
    write_release(tmp_path / "XML_releases/xml-20140120", "20140120")
    (tmp_path / "hub/data").mkdir(parents=True)
    with tarfile.open(tmp_path / "hub/data/XML_releases.tgz", "w:gz") as archive:
        archive.add(tmp_path / "XML_releases", "XML_releases")
    make = ["make", "--no-print-directory", f"DATA={tmp_path / 'data'}"]
    with wikis.serving(tmp_path / "hub", hub.Handler) as server:
        built = against(server, tmp_path, [*make, "dictionaries", "LANG=en fr ja", f"MIRROR={tmp_path / 'mirror'}"])
        assert built.returncode == 0, built.stderr
        result = against(server, tmp_path, [*make, "train", "TASK=ted", f"ARGS=--encoder {encoder} --epochs 1"])
    assert [row["lang"] for row in wikis.json_rows(result)] == ["en", "en", "fr", "ja", "target average"]
    for told in ("1.67 GB, under CC BY-NC-ND", "The recipe is 'paper'", "Training and scoring will take"):
        assert told in result.stderr


@pytest.mark.system
def test_sib200_fetches_the_built_languages_once(built_towns, encoder, tmp_path):
    data = shutil.copytree(built_towns.path, tmp_path / "data", symlinks=True)
    for code, lang in (("eng_Latn", "en"), ("jpn_Jpan", "ja"), ("deu_Latn", "en")):
        (folder := tmp_path / "hub/data" / code).mkdir(parents=True)
        for split, count in (("train", 60), ("test", 12)):
            rows = pl.DataFrame(towns.rows(lang, count)).select("text", category="label")
            rows.write_csv(folder / f"{split}.tsv", separator="\t")
    command = wikis.command("train", "sib200", "--recipe", "entities", "--encoder", encoder, "--data", data)
    with wikis.serving(tmp_path / "hub", hub.Handler) as server:
        first = against(server, tmp_path, command)
        shutil.rmtree(tmp_path / "hub/data")
        second = against(server, tmp_path, command)
    assert [json.loads(line)["lang"] for line in first.stdout.splitlines()] == ["en", "en", "ja"]
    assert ("CC BY-SA" in first.stderr, "Fetching" in second.stderr, second.stdout) == (True, False, first.stdout)


@pytest.mark.system
def test_an_encoder_that_is_no_sentence_encoder_loads_from_a_plain_mirror_and_then_offline(encoder, tmp_path):
    script = f"from mboe_train.encoders import Encoder; print(Encoder.load({hub.REPOSITORY!r}).pooling.modes)"
    with wikis.serving(encoder, hub.Handler) as server:
        for start in ([], ["env", "HF_HUB_OFFLINE=1"]):
            result = against(server, tmp_path, [*start, sys.executable, "-c", script])
            assert result.stdout == "['mean']\n", result.stderr
