// The view of one entity. Its address names it, so the Back button and bookmarks work.

import { valuesOf } from "./forms.js";
import { chooseFromAddress } from "./languages.js";
import { answering, badge, bars, call, card, command, element, entityLink, hint, isolated } from "./parts.js";

const TYPING_PAUSE = 150;
const LONGEST_NAME = 300;
const PAGE_URL = /\.wikipedia\.org\//;
const QID_OR_URL = /^\s*(Q\d+\s*$|https?:\/\/)/i;
const list = (items, className = "") => element("ul", { className }, items.map((item) => element("li", {}, item)));
const isBuilt = (lang, info) => info.languages.some((language) => language.lang === lang);
const outward = (href, text) => element("a", { href, target: "_blank", rel: "noreferrer" }, isolated(text));

function names(entity) {
  const langs = [...new Set(entity.names.map((name) => name.lang))];
  const table = (lang) => {
    const own = entity.names.filter((name) => name.lang === lang);
    const row = ({ mention, links }) => ({
      label: isolated(mention),
      share: links / (own[0].links || 1),
      figure: links.toLocaleString("en"),
    });
    const heading = entity.cut.includes(`names.${lang}`) ? `${lang}: the ${own.length} most linked` : lang;
    return [element("h4", {}, heading), bars(own.map(row))];
  };
  return card("Names, by links", langs.length ? langs.map(table) : hint("No phrase leads to this page."));
}

function neighbours(entity, info) {
  const row = (other) => ({ label: entityLink(other, entity.lang), share: other.cosine, figure: other.cosine.toFixed(2) });
  return card(
    "Neighbours",
    element("h4", {}, `The ${entity.neighbours?.length ?? ""} nearest vectors, by cosine`),
    entity.neighbours ? bars(entity.neighbours.map(row)) : hint(`It has no vector. ${command(info, `embed ${entity.lang}`)} makes them.`),
    entity.links.length > 0 && [
      element("h4", {}, entity.cut.includes("links") ? `The ${entity.links.length} that its article links most` : "Linked from its article"),
      list(entity.links.map((other) => entityLink(other, entity.lang))),
    ],
  );
}

// The matches in the language, or in all that are built if it has none.
async function search(text, lang, info, signal) {
  if (!text.trim() || text.length > LONGEST_NAME) return { matches: [] };
  const found = isBuilt(lang, info) ? await call("/api/search", { text, lang }, signal) : { matches: [] };
  return found.matches.length ? found : call("/api/search", { text }, signal);
}

async function near({ key, lang }, info, signal) {
  const found = await search(key, lang, info, signal);
  const row = (match) => [entityLink(match, match.lang), match.lead && element("small", { className: "about", dir: "auto" }, match.lead)];
  const more = found.has_more && hint("There are more. Type more of the name.");
  return found.matches.length > 0 && [list(found.matches.map(row), "matches"), more];
}

// The entity whose title, QID or URL the key is, or else the first of the matches, with all of them.
async function find(key, lang, info, signal) {
  const lookUp = async (key, lang) => (await call("/api/entities", { keys: [key], lang }, signal)).entities[0];
  const entity = await lookUp(key, lang);
  // The start of a name is often some other page's mention, so a mention does not count as exact.
  if (entity?.match === "title" || QID_OR_URL.test(key) || PAGE_URL.test(key)) return { entity };
  const { matches } = await search(key, lang, info, signal);
  const [best] = matches;
  if (entity && !best) return { entity };
  return { entity: best && (await lookUp(best.qid ?? best.title, best.lang)), matches };
}

// The address of the same entity in another language. A page that has no QID has only its language links.
function inLanguage(entity, lang) {
  const page = (code) => entity.titles.find((title) => title.lang === code);
  const key = entity.qid ?? page(lang)?.title;
  return key ? { key, lang } : { key: page(entity.lang).url, lang, kept: "yes" };
}

function describe({ entity, matches }, key, asked, info) {
  const miss = (advice) => element("p", { className: "hint" }, "No article's title or QID is “", isolated(key), `”. ${advice}`);
  if (!entity) return miss(matches ? "Nothing is near it either. Try fewer words." : "Try its name.");
  if (location.hash.startsWith("#entity")) document.title = `${entity.title} · mboe`;
  const rest = matches?.slice(1).map((match) => entityLink(match, match.lang));
  const lack = QID_OR_URL.test(key) ? "no page for it" : "none by that name";
  const title = (page) => [element("small", {}, page.lang), " ", outward(page.url, page.title)];
  const item = entity.qid ? outward(`https://www.wikidata.org/wiki/${encodeURIComponent(entity.qid)}`, entity.qid) : "no QID";
  const others = entity.others.map((other) => entityLink(other, entity.lang));
  const senses = entity.cut.includes("others") ? `The ${others.length} most common other senses:` : "Other senses:";
  const lead = entity.lead && entity.lead + (entity.cut.includes("lead") ? "…" : "");
  return [
    matches && miss("This is the best match."),
    rest?.length > 0 && list([element("small", {}, "Other matches:"), ...rest], "inline guesses"),
    element("h2", {}, isolated(entity.title), " ", element("small", {}, item)),
    entity.lang !== asked && hint(`This is its page in '${entity.lang}', as '${asked}' has ${lack} here.`),
    entity.type_source && element("p", { className: "hint" }, "Type:", badge(entity.type ?? "none"), ` (source: ${entity.type_source})`),
    lead && element("p", { className: "lead", dir: "auto", lang: entity.lang }, lead),
    others.length > 0 && list([element("small", {}, senses), ...others], "inline"),
    element(
      "div",
      { className: "cards" },
      names(entity),
      neighbours(entity, info),
      card(`Titles (${entity.titles.length})`, list(entity.titles.map(title), "titles")),
    ),
  ];
}

// The arrow keys go through the matches, and Escape closes them. Returns a function that closes them too.
function searchAsYouType(form, place, info) {
  const suggest = answering(place, (values, signal) => near(values, info, signal), { waiting: () => "" });
  let timer = null;
  const close = () => {
    clearTimeout(timer);
    place.hidden = true;
  };
  form.elements.key.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      place.hidden = false;
      suggest(valuesOf(form));
    }, TYPING_PAUSE);
  };
  form.elements.key.onkeydown = place.onkeydown = (event) => {
    const stops = [form.elements.key, ...place.querySelectorAll("a")];
    const target = { ArrowDown: stops.indexOf(event.target) + 1, ArrowUp: stops.indexOf(event.target) - 1, Escape: 0 }[event.key];
    if (target === undefined || place.hidden) return;
    event.preventDefault();
    stops[target]?.focus();
    if (event.key === "Escape") close();
  };
  place.onclick = close;
  return close;
}

export function setUp(section, info) {
  const form = section.querySelector("form");
  let shown = null;
  const open = answering(section.querySelector(".result"), async ({ key, lang, isKept }, signal) => {
    // What is on the screen stays `shown` until the answer comes, since the language may be changed meanwhile.
    const found = await find(key, lang, info, signal);
    signal.throwIfAborted();
    shown = found.entity && { key, entity: found.entity };
    // A page's address has its own language.
    const isOwn = shown && PAGE_URL.test(key) && !isKept;
    if (isOwn) form.elements.lang.value = found.entity.lang;
    return describe(found, key, isOwn ? found.entity.lang : lang, info);
  });
  const closeMatches = searchAsYouType(form, section.querySelector(".suggestions"), info);
  const onOpen = (query) => {
    closeMatches();
    const isNewLanguage = chooseFromAddress(form.elements.lang, query);
    if (!query.has("key")) {
      if (isNewLanguage) form.elements.lang.onchange();
      return;
    }
    form.elements.key.value = query.get("key");
    scrollTo(0, 0);
    open({ ...valuesOf(form), isKept: query.has("kept") });
  };
  const go = (address) => {
    const [before, query] = [location.hash, new URLSearchParams(address)];
    location.hash = `entity?${query}`;
    if (location.hash === before) onOpen(query);
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    go(valuesOf(form));
  };
  form.elements.lang.onchange = () => {
    const { key, lang } = valuesOf(form);
    if (key) go(shown?.key === key ? inLanguage(shown.entity, lang) : { key, lang });
  };
  return onOpen;
}
