// Sets up the views, and shows the one that the address names.

import * as annotate from "./annotate.js";
import * as api from "./api.js";
import * as classify from "./classify.js";
import * as entity from "./entity.js";
import { languageLabel } from "./languages.js";
import { call, card, command, element, hint, problem, prose } from "./parts.js";

const VIEWS = { annotate, entity, classify, api };

function route(onOpen) {
  const [, asked, query] = location.hash.match(/^#?([^?]*)\??(.*)/);
  const name = Object.hasOwn(VIEWS, asked) ? asked : location.pathname === "/docs" ? "api" : "annotate";
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== name;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.view === name ? "page" : null;
  const tab = document.querySelector("nav a[aria-current]");
  document.title = `${tab.text} · mboe`;
  // The tab leads back to what the view was showing.
  if (query) tab.hash = location.hash;
  onOpen[name]?.(new URLSearchParams(query));
}

function nothingBuilt(info) {
  const step = (words, result) => element("li", {}, prose(`${command(info, words)} ${result}`));
  return card(
    "No language is built in this data folder yet",
    element(
      "ol",
      {},
      step("build simple", "builds a small English wiki. Any other code, such as ja, does too."),
      step("fit wifi --lang simple", "adds the linker and the types."),
    ),
    hint("Then reload this page."),
  );
}

try {
  const info = await call("/api/info");
  for (const select of document.querySelectorAll("select[name=lang]")) {
    select.append(...info.languages.map(({ lang }) => new Option(languageLabel(lang), lang, lang === "en", lang === "en")));
  }
  const setUp = ([name, view]) => {
    const section = document.getElementById(name);
    if (info.languages.length || !["annotate", "entity"].includes(name)) return [name, view.setUp(section, info)];
    section.replaceChildren(nothingBuilt(info));
    return [name, null];
  };
  const onOpen = Object.fromEntries(Object.entries(VIEWS).map(setUp));
  addEventListener("hashchange", () => route(onOpen));
  route(onOpen);
} catch (error) {
  document.getElementById("problem").append(problem(error.message));
}
