// The view of one entity. Its address names it, so the Back button and bookmarks work.

import { valuesOf } from "./forms.js";
import { answering, badge, bars, call, card, command, element, entityLink, hint, isolated } from "./parts.js";

const TYPING_PAUSE = 150;
const LONGEST_NAME = 300;
const list = (items, className = "") => element("ul", { className }, items.map((item) => element("li", {}, item)));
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

async function near(text, lang) {
  if (!text.trim() || text.length > LONGEST_NAME) return null;
  let found = await call("/api/search", { text, lang });
  if (!found.matches.length) found = await call("/api/search", { text });
  const row = (match) => [entityLink(match, match.lang), match.lead && element("small", { className: "about", dir: "auto" }, match.lead)];
  const more = found.has_more && hint("There are more. Type more of the name.");
  return found.matches.length > 0 && [list(found.matches.map(row), "matches"), more];
}

async function describe({ key, lang, asked }, info) {
  const [entity] = (await call("/api/entities", { keys: [key], lang })).entities;
  if (!entity) {
    const matches = await near(key, lang);
    const advice = matches ? "These are near:" : "Nothing is near it either. Try fewer words.";
    return [element("p", { className: "hint" }, "No title, mention or QID is “", isolated(key), `”. ${advice}`), matches];
  }
  if (location.hash.startsWith("#entity")) document.title = `${entity.title} · mboe`;
  const title = (page) => [element("small", {}, page.lang), " ", outward(page.url, page.title)];
  const item = entity.qid ? outward(`https://www.wikidata.org/wiki/${encodeURIComponent(entity.qid)}`, entity.qid) : "no QID";
  const others = entity.others.map((other) => entityLink(other, entity.lang));
  const senses = entity.cut.includes("others") ? `The ${others.length} most common other senses:` : "Other senses:";
  const lead = entity.lead && entity.lead + (entity.cut.includes("lead") ? "…" : "");
  return [
    element("h2", {}, isolated(entity.title), " ", element("small", {}, item)),
    entity.lang !== asked && hint(`This is its page in '${entity.lang}', as '${asked}' has none by that name here.`),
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
function searchAsYouType(form, place) {
  const suggest = answering(place, async ({ key, lang }) => near(key, lang), { waiting: () => "" });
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
  const open = answering(section.querySelector(".result"), (question) => describe(question, info));
  const closeMatches = searchAsYouType(form, section.querySelector(".suggestions"));
  const onOpen = (query) => {
    closeMatches();
    if (!query.has("key")) return;
    form.elements.key.value = query.get("key");
    if (info.languages.some(({ lang }) => lang === query.get("lang"))) form.elements.lang.value = query.get("lang");
    scrollTo(0, 0);
    open({ ...valuesOf(form), asked: query.get("lang") || form.elements.lang.value });
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    const [before, query] = [location.hash, new URLSearchParams(valuesOf(form))];
    location.hash = `entity?${query}`;
    if (location.hash === before) onOpen(query);
  };
  form.elements.lang.onchange = () => form.elements.key.value && form.requestSubmit();
  return onOpen;
}
