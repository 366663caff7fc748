import pytest

import mboe
from mboe import MboeError
from mboe_core.languages import wiki_code
from tests import wikis


@pytest.mark.parametrize(
    ("tag", "code"),
    [
        *{"twi_Latn": "tw", "bcl_Latn": "bcl", "isv": "isv", "mag_Deva": "mag", "arz_Arab": "arz", "hbs": "sh"}.items(),
        *{"arb_Arab": "ar", "swh_Latn": "sw", "tgl_Latn": "tl", "nob_Latn": "no", "yue_Hant": "zh-yue"}.items(),
        *{"als_Latn": "sq", "als": "als", "gsw_Latn": "als", "sh-Latn": "sh", "kmr_Latn": "ku"}.items(),
    ],
)
def test_a_languages_own_wiki_comes_before_its_macrolanguages(tag, code):
    assert wiki_code(tag) == code


def test_the_mirror_decides_about_a_code_that_is_not_known(tmp_path):
    wikis.add_run(tmp_path / "mirror", "20261201", wikis.articles_job({"Qex": "[[Qex]]"}, "qzx"), "qzx")
    kb = mboe.build("qzx", data=tmp_path / "data", mirror=tmp_path / "mirror")
    assert kb.dictionary("qzx_Latn").detect(["Qex"])["title"].to_list() == ["Qex"]
    with pytest.raises(MboeError, match="has no dumps of zzqwiki"):
        mboe.build("zzq", data=tmp_path / "data", mirror=tmp_path / "mirror")
