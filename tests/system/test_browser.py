"""The explorer in real Chromium, found on PATH or named by CHROMIUM."""

import html
import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import explored, wikis

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def data(kb, encoder, tmp_path_factory):
    return explored.build(kb, encoder, tmp_path_factory.mktemp("explored"))


@pytest.fixture(scope="module")
def url(data):
    with explored.running(data) as server:
        yield server.url


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Install Chromium, or set CHROMIUM to its path."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(params=[1200, 360], ids=["wide", "narrow"])
def page(browser, url, request):
    """It must raise no error, open no dialog, load nothing from outside, and fit the window."""
    page = browser.new_page(viewport={"width": request.param, "height": 740})
    faults = []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
    page.goto(url)
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= request.param
    assert page.locator("main img").count() == 0
    page.close()
    assert faults == []


# A test that starts a server of its own need not be repeated in a narrow window.
wide_only = pytest.mark.parametrize("page", [1200], indirect=True, ids=["wide"])


def submit(page, view, text, **choices):
    page.locator(f"nav a[data-view={view}]").click()
    section = page.locator(f"#{view}")
    section.get_by_role("textbox").first.fill(text)
    for name, value in choices.items():
        section.locator(f"select[name={name}]").select_option(value)
    section.locator("form button").click()
    return section.locator(".result")


def test_highlights_are_right_after_an_emoji_and_lead_to_candidates_and_the_entity(page):
    text = "👨‍👩‍👧 😀 Japan\n<b>and</b> an apple"
    result = submit(page, "annotate", text, lang="en", method="detect")
    expect(result.locator("mark")).to_have_text(["Japan", "apple"])
    assert result.locator(".passage").text_content() == text
    result.locator("mark").last.click()
    expect(result.locator("aside tr")).to_have_count(2)
    assert sum(float(figure[:-1]) for figure in result.locator("aside .figure").all_inner_texts()) == pytest.approx(100)
    result.locator("aside tr", has_text="Q312").locator("a").click()
    expect(page.locator("#entity h2")).to_contain_text("Q312")
    page.go_back()
    expect(result.locator("mark.selected")).to_have_text("apple")


def test_right_to_left_highlights_run_from_the_right(page):
    marks = submit(page, "annotate", "😀 اليابان ثم طوكيو", lang="ar", method="detect").locator("mark")
    expect(marks).to_have_text(["اليابان", "طوكيو"])
    first, second = (marks.nth(at).bounding_box() for at in (0, 1))
    assert first["x"] > second["x"] + second["width"]


def test_fitted_methods_show_a_confidence_or_concepts(page):
    expect(submit(page, "annotate", "in Japan", method="wifi")).to_contain_text("Linked to Japan Q17 LOC. Confidence")
    expect(submit(page, "annotate", "island country", method="esa").locator("tr").first).to_contain_text("Japan")


def test_the_threshold_is_sent_and_an_empty_result_points_to_it(page):
    page.locator("[name=threshold]").fill("1")
    expect(submit(page, "annotate", "in Japan")).to_contain_text("A threshold of 0 shows")


def click_word(page, word):
    """Click the middle of a word of the passage that is in no link."""
    page.locator(".passage").scroll_into_view_if_needed()
    place = page.evaluate(
        """word => {
            const node = [...document.querySelector(".passage").childNodes].find((child) => child.data?.includes(word));
            const range = new Range();
            range.setStart(node, node.data.indexOf(word));
            range.setEnd(node, node.data.indexOf(word) + word.length);
            const box = range.getBoundingClientRect();
            return [box.x + box.width / 2, box.y + box.height / 2];
        }""",
        word,
    )
    page.mouse.click(*place)


def test_a_click_on_any_word_gives_the_one_reason_why_it_is_not_linked(page):
    result = submit(page, "annotate", "😀 zzz in Japan", lang="en", method="wifi")
    expect(result.locator("mark")).to_have_count(1)
    page.locator("[name=threshold]").fill("1")
    page.locator("[name=threshold]").press("Enter")
    expect(result).to_contain_text("No mentions.")
    click_word(page, "Japan")
    expect(result.locator("aside")).to_contain_text("under the threshold")
    click_word(page, "zzz")
    expect(result.locator("aside")).to_contain_text("it has no candidate")


def test_not_linked_has_what_a_type_filter_removed_and_has_no_end(page):
    expect(submit(page, "annotate", "in Japan, " * 310, lang="en", method="wifi").locator("mark")).to_have_count(310)
    page.locator("#annotate select[name=type]").select_option("PER")
    listed = page.locator(".passed-over")
    listed.get_by_text("Not linked (310)").click()
    listed.get_by_role("button", name="Show more").click()
    expect(listed.locator("details")).to_have_count(310)
    listed.locator("details summary").last.click()
    expect(listed.locator("details").last).to_contain_text("your filter by type")
    expect(listed.locator("details").last).not_to_contain_text("threshold")


def test_an_entity_has_names_titles_and_neighbours(page):
    result = submit(page, "entity", "日本", lang="en")
    expect(result.locator("h2")).to_have_text("日本 Q17")
    expect(result.locator(".titles a")).to_have_text(["اليابان", "Japan", "Japon", "日本"])
    expect(result.locator(".card", has_text="Names")).to_contain_text("japon")
    expect(result.locator(".card", has_text="Neighbours").locator("tr")).to_have_count(12)


def test_titles_and_messages_stay_text(page):
    expect(submit(page, "entity", "Q666").locator("h2")).to_contain_text(explored.MARKUP)
    expect(submit(page, "entity", f"no {explored.MARKUP}")).to_contain_text(f"“no {explored.MARKUP}”")
    # The tag is left out of the search for names, and its escaped form is found.
    text = f"{explored.MARKUP} {html.escape(explored.MARKUP)}"
    detected = submit(page, "annotate", text, lang="ar", method="detect")
    expect(detected.locator("aside a")).to_have_text(explored.MARKUP)
    expect(submit(page, "classify", text, lang="ar")).to_contain_text(f"{explored.MARKUP} Q666")


def test_classifying_shows_probabilities_and_attention(page):
    cards = submit(page, "classify", "火星", lang="ja", model="demo").locator(".card")
    expect(cards.last.locator("tr")).to_have_text(["火星 Q111 for “火星”100.0%"])
    figures = [float(figure[:-1]) for figure in cards.first.locator(".figure").all_inner_texts()]
    assert figures == sorted(figures, reverse=True)
    assert sum(figures) == pytest.approx(100, abs=0.3)


def test_empty_and_error_states_say_what_to_do(page):
    expect(page.locator("#annotate .result")).to_contain_text("Paste some text")
    expect(submit(page, "annotate", "zzz")).to_contain_text("Nothing was found")
    result = submit(page, "annotate", "Japon", lang="fr", method="wifi")
    expect(result).to_contain_text(re.compile(r"mboe fit wifi --lang fr --data /\S+/data\."))
    page.route("**/api/annotate", lambda route: route.abort(), times=1)
    expect(submit(page, "annotate", "Japan")).to_contain_text("The server does not answer")
    page.locator("#annotate [name=text]").evaluate("box => box.value = ('many words '.repeat(100) + '\\n').repeat(910)")
    page.locator("#annotate button").click()
    expect(page.get_by_role("alert")).to_contain_text("over the limit")


def test_without_models_the_classify_view_gives_the_command(page, tmp_path):
    with explored.running(wikis.build(tmp_path, {"Oak": ""}).path) as server:
        page.goto(f"{server.url}/#classify")
        expect(page.locator("#classify")).to_contain_text("mboe train")


def test_the_openapi_page_lists_every_route_and_sends_its_example(page, url):
    page.goto(f"{url}/docs")
    expect(page.locator("#api h3")).to_have_text(
        ["GET /api/info", "POST /api/annotate", "POST /api/entities", "POST /api/classify", "POST /api/search"]
    )
    for card, answer in zip(
        page.locator("#api .card").all(), ["languages", "Q17", "Japon", "scores", "Japan"], strict=True
    ):
        card.get_by_role("button").click()
        expect(card.locator("pre")).to_contain_text(answer)


def test_an_empty_folder_gets_a_page_that_says_what_to_build(page, tmp_path):
    with explored.running(tmp_path / "nothing") as server:
        page.goto(server.url)
        expect(page.locator("#annotate")).to_contain_text(f"mboe build simple --data {tmp_path / 'nothing'}")


def test_a_name_is_searched_as_it_is_typed_and_a_miss_opens_the_best_match(page):
    for name, title in (("Olympic Gmaes", "Olympic Games"), ("Jap", "Japan")):
        result = submit(page, "entity", name)
        expect(result.locator("h2")).to_contain_text(title)
        expect(result).to_contain_text(f"“{name}”. This is the best match.")
    page.locator("[name=key]").fill("Tok")
    expect(page.locator(".suggestions a")).to_have_text(["Tokyo"])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#entity .result")).to_contain_text("Type: LOC (source: item)")
    expect(page.locator(".suggestions")).to_be_hidden()


def test_an_entity_opens_at_its_top_and_its_tab_leads_back_to_it(page):
    submit(page, "entity", "Japan").locator(".card", has_text="Neighbours").locator("a", has_text="Tokyo").last.click()
    expect(page).to_have_title("Tokyo · mboe")
    expect(page.locator("#entity h2")).to_be_in_viewport()
    page.locator("nav a[data-view=classify]").click()
    expect(page).to_have_title("Classify · mboe")
    page.locator("nav a[data-view=entity]").click()
    expect(page).to_have_url(re.compile(r"#entity\?key=Q1490"))


def test_a_result_follows_the_choices_is_marked_when_the_text_changes_and_outlasts_a_reload(page):
    result = submit(page, "annotate", "Japan and NASA, Japon", method="detect")
    expect(result.locator("mark")).to_have_text(["Japan", "NASA"])
    page.locator("[name=type]").select_option("ORG")
    expect(result.locator("mark")).to_have_text(["NASA"])
    page.locator("[name=type]").select_option("")
    page.locator("#annotate [name=lang]").select_option("fr")
    page.reload()
    expect(result.locator("mark").last).to_have_text("Japon")
    expect(page.locator("[name=method]")).to_have_value("detect")
    expect(page.locator("#annotate .old")).to_be_hidden()
    page.locator("#annotate [name=text]").fill("other words")
    expect(page.locator("#annotate .old")).to_be_visible()


def test_an_entity_is_kept_when_the_language_changes_and_a_url_brings_its_own(page):
    result = submit(page, "entity", "日本", lang="ja")
    lang = page.locator("#entity [name=lang]")
    expect(result.locator("h2")).to_have_text("日本 Q17")
    lang.select_option("fr")
    expect(result.locator("h2")).to_have_text("Japon Q17")
    expect(submit(page, "entity", "https://en.wikipedia.org/wiki/Mars").locator("h2")).to_have_text("Mars Q111")
    expect(result).not_to_contain_text("This is its page in")
    expect(lang).to_have_value("en")
    lang.select_option("ja")
    expect(result.locator("h2")).to_have_text("火星 Q111")
    lang.select_option("ar")
    expect(result).to_contain_text("as 'ar' has no page for it here")


def test_own_names_and_an_automatic_language(page):
    page.locator("#annotate summary").click()
    page.locator("[name=names]").fill("name,id,type,action\nAcme,c-7,ORG,\nParis,,,block")
    result = submit(
        page, "annotate", "Acme a ouvert un magasin à Paris et un autre au Japon.", lang="auto", method="detect"
    )
    expect(result.locator("mark")).to_have_text(["Acme", "Japon"])
    expect(result).to_contain_text("Read as 'fr'")
    expect(result.locator("aside tr")).to_have_text(["Acme c-7 ORG100.0%"])


def test_the_keyboard_reaches_each_mentions_candidates_and_steps_the_threshold(page):
    marks = submit(page, "annotate", "Japan, France and Mars", method="detect").locator("mark")
    marks.first.focus()
    for key in ("ArrowRight", "Tab"):
        page.keyboard.press(key)
    expect(page.locator("aside a:focus")).to_have_text("France")
    page.keyboard.press("Escape")
    expect(marks.nth(1)).to_be_focused()
    expect(page.locator(".default")).to_have_text("(default 0.03)")
    page.locator("[name=threshold]").press("ArrowUp")
    expect(page.locator("[name=threshold]")).to_have_value("0.04")


def test_keys_work_among_the_candidates_and_types_and_choices_are_spelt_out(page):
    result = submit(page, "annotate", "an apple from Japan and NASA", method="detect")
    expect(result.locator(".legend li")).to_contain_text(["LOC: places", "ORG: organisations"])
    colours = [
        result.locator(f"{tag}[data-type=LOC]").evaluate("it => getComputedStyle(it).borderBottomColor")
        for tag in ("li", "mark")
    ]
    assert colours[0] == colours[1]
    result.locator("mark").first.focus()
    for key in ("Enter", "Tab"):
        page.keyboard.press(key)
    expect(result.locator("aside a").nth(1)).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#entity h2")).to_contain_text("Apple")
    expect(submit(page, "annotate", "in Japan", method="wifi").locator("tr.chosen")).to_contain_text("✓ chosen")


def test_typing_the_code_of_a_built_language_chooses_it(page):
    page.locator("nav a[data-view=classify]").click()
    lang = page.locator("#classify [name=lang]")
    expect(lang.locator("option")).to_contain_text(["ar: Arabic", "en: English", "fr: French", "ja: Japanese"])
    lang.select_option("auto")
    lang.press_sequentially("fr")
    expect(lang).to_have_value("fr")


def test_a_slow_request_holds_up_no_later_one_and_warnings_are_shown(page):
    page.route("**/api/annotate", lambda route: None, times=1)
    with page.expect_request("**/api/annotate"):
        submit(page, "annotate", "Mars", method="detect")
    page.locator("#annotate summary").click()
    page.locator("[name=names]").fill("name,qid,action\nJapan,Q5,block")
    result = submit(page, "annotate", "Japan")
    expect(result.locator("mark")).to_have_text(["Japan"])
    expect(result.locator(".warning")).to_contain_text("has no sense 'Q5' to block")


def test_an_unbuilt_language_is_marked_and_a_long_text_says_how_much_was_read(page):
    expect(page.locator("#classify option[value=de]")).to_have_text("de: German (text alone)")
    page.locator("nav a[data-view=classify]").click()
    page.locator("#classify [name=lang]").select_option("other")
    page.locator("[name=code]").fill("de")
    result = submit(page, "classify", "Der Hut war teuer. " * 2000)
    expect(result).to_contain_text("'de' is read as text alone")
    expect(result).to_contain_text(re.compile(r"read only the first \d\.\d% of the text"))


def test_pressing_classify_again_sends_nothing_and_the_wait_is_explained(page):
    held = []
    page.route("**/api/classify", lambda route: held.append(route))
    result = submit(page, "classify", "Mars")
    for _ in range(3):
        page.locator("#classify form button").click()
    expect(result).to_have_attribute("data-waiting", re.compile("Loading the model"))
    expect(submit(page, "entity", "Mars").locator("h2")).to_contain_text("Q111")
    [request] = held
    request.continue_()
    expect(result).to_contain_text("Probabilities")
    assert len(held) == 1


def test_the_api_view_gives_up_an_earlier_request_and_shows_the_last_ones_answer_and_status(page, url):
    held = []
    page.goto(f"{url}/docs")
    page.route("**/api/entities", lambda route: held.append(route), times=1)
    card = page.locator("#api .card", has_text="/api/entities")
    card.get_by_role("button").click()
    card.get_by_role("textbox").fill('{"keys": 5}')
    card.get_by_role("button").click()
    expect(card).to_contain_text("Status 422")
    assert held[0].request.failure == "net::ERR_ABORTED"
    expect(card.locator("pre")).to_contain_text("valid list")


@wide_only
def test_enter_opens_the_first_suggestion_unless_the_text_is_a_title(page, tmp_path):
    pages = {"America": "A place.", "Atlas": "[[America]] and [[America]].", "Albert Londres": "A man."}
    wikis.build(tmp_path, pages, {"America": "Q30"})
    kb = wikis.build(tmp_path, {"Goût": "Un sens.", "Londres": "Une ville.", "Café": "[[Goût|amer]]"}, lang="fr")
    with explored.running(kb.path) as server:
        page.goto(f"{server.url}/#entity")
        page.locator("[name=key]").fill("Amer")
        expect(page.locator(".suggestions a").first).to_have_text("America")
        page.keyboard.press("Enter")
        expect(page.locator("#entity h2")).to_have_text("America Q30")
        expect(submit(page, "entity", "Londres").locator("h2")).to_have_text("Londres no QID")


@wide_only
def test_a_mistake_in_the_servers_names_is_shown_and_leaves_the_views_working(page, data, tmp_path):
    (names := tmp_path / "names.csv").write_text("name,qid\nZorp,Q111\n")
    with explored.running(data, "--names", names) as server:
        names.write_text("name,qid\nZorp,Q111x\n")
        page.goto(server.url)
        expect(page.locator("#annotate .result")).to_contain_text("'Q111x' is not a QID")
        expect(submit(page, "entity", "Mars").locator("h2")).to_have_text("Mars Q111")
        names.write_text("name,qid\nZorp,Q111\n")
        expect(submit(page, "annotate", "Zorp", method="detect").locator("aside a")).to_have_text("Mars")


def test_the_words_of_a_static_model_are_shown_as_text(page):
    def with_words(route):
        answer = route.fetch().json()
        answer["documents"][0]["words"] = ["orbit", explored.MARKUP]
        route.fulfill(json=answer)

    page.route("**/api/classify", with_words)
    expect(submit(page, "classify", "Mars").locator(".words li")).to_have_text(["orbit", explored.MARKUP])


def test_a_text_that_is_skipped_says_why(page):
    text = "Die Regierung von Japan hat gestern ein neues Gesetz angekündigt."
    result = submit(page, "annotate", text, lang="auto", method="detect")
    expect(result.get_by_role("alert")).to_contain_text(re.compile("looks like 'de', and was skipped.*mboe build de"))
    expect(result).not_to_contain_text("Nothing was found")


def test_the_selected_mention_outlasts_a_change_of_the_threshold(page):
    result = submit(page, "annotate", "Japan, an apple, France and Mars", method="detect")
    result.locator("mark", has_text="apple").click()
    threshold = page.locator("[name=threshold]")
    # No sense of "apple" has all its links, so the next mention stands in for it at a threshold of 1.
    for value, mentions, selected in (("1", 3, "France"), ("0", 4, "apple")):
        threshold.fill(value)
        threshold.blur()
        expect(result.locator("mark")).to_have_count(mentions)
        expect(result.locator("mark.selected")).to_have_text(selected)
        expect(result.locator("aside h3")).to_have_text(selected)
    expect(submit(page, "annotate", "Mars, an apple").locator("mark.selected")).to_have_text("Mars")


def test_the_language_of_an_address_comes_before_an_earlier_choice(page, url):
    expect(submit(page, "entity", "Q17", lang="fr").locator("h2")).to_have_text("Japon Q17")
    for query, title in (("key=Q17&lang=de", "Japan Q17"), ("key=Q17&lang=JA", "日本 Q17"), ("lang=fr", "Japon Q17")):
        page.goto(f"{url}/#entity?{query}")
        expect(page.locator("#entity h2")).to_have_text(title)

    marks = submit(page, "annotate", "日本 Japan", lang="en", method="detect").locator("mark")
    expect(marks).to_have_text(["Japan"])
    page.goto(f"{url}/#annotate?lang=ja")
    expect(marks).to_have_text(["日本"])
    page.locator("#annotate [name=lang]").select_option("en")
    page.reload()
    expect(marks).to_have_text(["Japan"])
    page.goto(f"{url}/#classify?lang=fr")
    expect(page.locator("#classify [name=lang]")).to_have_value("fr")
