// The view of a text with its mentions.

import { follow } from "./forms.js";
import { automaticOption } from "./languages.js";
import { bars, call, card, element, entityLink, hint, isolated, percent, problem, reportOwnNames, warning } from "./parts.js";

const TYPES = { PER: "PER: people", ORG: "ORG: organisations", LOC: "LOC: places", MISC: "MISC: other names" };
const CONCEPTS = 100;
const SENSES = 5;
// The list of mentions that are not linked grows by this many at a time.
const PAGE = 300;
const WORDS = new Intl.Segmenter(undefined, { granularity: "word" });

// The text in which the user last chose a mention, and where that mention starts. It outlasts a change of the choices.
let selection = null;

// Why a mention was linked or not, with the wikifier's scores of its candidates. The threshold is cited only where it decided.
function why({ reason, confidence, threshold, candidates }, lang) {
  const name = (sense) => (sense.title ? entityLink(sense, lang) : "A name with no page");
  const note = (sense) => element("small", {}, ` ${sense.is_blocked ? "blocked" : sense.source}`);
  const row = (sense) => ({ label: [name(sense), note(sense)], share: sense.confidence });
  const figures = reason.includes("threshold") ? ` It has ${percent(confidence)}, and the threshold is ${percent(threshold)}.` : "";
  return [
    hint(`Why: ${reason}.${figures}`),
    element("div", { className: "senses" }, element("h4", {}, "Senses, by their confidence here"), bars(candidates.slice(0, SENSES).map(row))),
  ];
}

// The explanations that are no part of a longer link, or of a longer mention that is listed itself.
function outermost(explanations) {
  const ordered = explanations.toSorted((first, second) => first.start - second.start || second.stop - first.stop);
  const links = ordered.filter((entry) => entry.is_linked);
  let reached = 0;
  let next = 0;
  return ordered.filter((entry) => {
    while (links[next]?.stop <= entry.start) next += 1;
    if (links[next]?.start < entry.stop || entry.stop <= reached) return false;
    reached = entry.stop;
    return true;
  });
}

function passedOver(others, lang) {
  const entry = (mention) => {
    const best = mention.candidates[0]?.title;
    const item = element("details", {}, element("summary", {}, isolated(mention.text), best && element("small", {}, " nearest: ", isolated(best))));
    item.addEventListener("toggle", () => item.append(element("div", {}, why(mention, lang))), { once: true });
    return item;
  };
  const more = element("button", { type: "button" }, "Show more");
  const list = element("details", { className: "card passed-over" }, element("summary", {}, `Not linked (${others.length})`), more);
  let shown = 0;
  more.onclick = () => {
    more.before(...others.slice(shown, shown + PAGE).map(entry));
    shown += PAGE;
    more.hidden = shown >= others.length;
  };
  more.onclick();
  return others.length > 0 && list;
}

// The word of a text node that a click fell on, with its offset there in code points. It is null between words.
function wordAt({ clientX, clientY }) {
  const caret = document.caretPositionFromPoint?.(clientX, clientY) ?? document.caretRangeFromPoint(clientX, clientY);
  const node = caret?.offsetNode ?? caret?.startContainer;
  if (node?.nodeType !== Node.TEXT_NODE) return null;
  const offset = caret.offset ?? caret.startOffset;
  // The caret is at the nearer edge of the letter, which may be the end of the word.
  const segments = WORDS.segment(node.data);
  const word = [segments.containing(offset), segments.containing(offset - 1)].find((found) => found?.isWordLike);
  return word && { node, text: word.segment, offset: Array.from(node.data.slice(0, word.index)).length };
}

// Why a word that is in no link has none.
function unlinkedWord(text, start, explanations, lang) {
  const stop = start + Array.from(text).length;
  const over = explanations.filter((entry) => entry.start < stop && start < entry.stop && !entry.is_linked);
  const mention = over.toSorted((first, second) => second.confidence - first.confidence)[0];
  const reason = mention ? why(mention, lang) : hint("Why: it has no candidate. Only words that the wiki links get one, and never in an address or in markup.");
  return card(isolated(mention?.text ?? text), element("p", {}, "Not linked."), reason);
}

function details(mention, lang, method) {
  const rows = mention.candidates.map((candidate) => ({
    label: entityLink(candidate, lang),
    share: candidate.commonness,
    isChosen: method.chooses_sense && candidate.title === mention.title,
  }));
  const choice = mention.title ? ["Linked to ", entityLink(mention, lang)] : `A name of type ${mention.type}, with no page`;
  const rarer = mention.rarer_candidates;
  return card(
    isolated(mention.text),
    method.chooses_sense && element("p", {}, choice, `. Confidence ${percent(mention.confidence)}.`),
    mention.explanation && why(mention.explanation, lang),
    rows.length > 0 && [element("h4", {}, "Candidates, by commonness"), bars(rows)],
    rarer > 0 && hint(`Left out: ${rarer.toLocaleString("en")} rarer. The method detect lists them all at a threshold of 0.`),
  );
}

// Enter goes from a mention to its candidates, and Escape back. The arrows go from one mention to the next.
function withKeys(passage, panel) {
  passage.onkeydown = (event) => {
    const next = { ArrowRight: event.target.nextElementSibling, ArrowLeft: event.target.previousElementSibling };
    const target = ["Enter", " "].includes(event.key) ? (panel.querySelector("a") ?? panel) : next[event.key];
    if (target) event.preventDefault();
    target?.focus();
  };
  panel.addEventListener("keydown", (event) => {
    if (event.key === "Escape") passage.querySelector(".selected")?.focus();
  });
}

// The colours that the mentions have. It is left out if none has a type.
function legend(mentions) {
  const types = [...new Set(mentions.map((mention) => mention.type ?? ""))].sort((first, second) => !first - !second || first.localeCompare(second));
  const entry = (type) => {
    const sample = element("li", {}, type ? (TYPES[type] ?? type) : "no type");
    sample.dataset.type = type;
    return sample;
  };
  return types.some(Boolean) && element("ul", { className: "inline legend", ariaLabel: "Colours of the types" }, types.map(entry));
}

function highlighted(text, mentions, explanations, lang, method) {
  // The server counts code points, where JavaScript's own indexes count an emoji twice.
  const points = Array.from(text);
  const passage = element("div", { className: "card passage", dir: "auto", lang });
  const panel = element("aside", { tabIndex: -1, ariaLabel: "Candidates" });
  const shown = mentions.filter((mention, at) => !at || mention.start >= mentions[at - 1].stop);
  // While the chosen mention is not linked, the next one stands in for it.
  const chosenStart = selection?.text === text ? selection.start : 0;
  const chosen = shown.find((mention) => mention.stop > chosenStart) ?? shown.at(-1);
  // Where each stretch of text between the mentions starts.
  const starts = new Map();
  const appendText = (start, stop) => starts.set(passage.appendChild(new Text(points.slice(start, stop).join(""))), start);
  let done = 0;
  for (const mention of shown) {
    // A button would be laid out as one block, which breaks the order and the joining of right-to-left text.
    const mark = element("mark", { title: [mention.title, mention.type].filter(Boolean).join(" · "), tabIndex: -1 }, mention.text);
    mark.dataset.type = mention.type ?? "";
    const select = () => {
      // Only the selected one is a stop for Tab, so the next stop is its candidates.
      const earlier = passage.querySelector(".selected");
      if (earlier) Object.assign(earlier, { className: "", tabIndex: -1 });
      Object.assign(mark, { className: "selected", tabIndex: 0 });
      panel.replaceChildren(details(mention, lang, method));
    };
    mark.onfocus = mark.onclick = () => {
      selection = { text, start: mention.start };
      select();
      if (mark === document.activeElement) mark.scrollIntoView({ block: "nearest" });
    };
    if (mention === chosen) select();
    appendText(done, mention.start);
    passage.append(mark);
    done = mention.stop;
  }
  appendText(done);
  passage.onclick = (event) => {
    const word = method.explains && event.target === passage && wordAt(event);
    if (word && starts.has(word.node)) panel.replaceChildren(unlinkedWord(word.text, starts.get(word.node) + word.offset, explanations, lang));
  };
  withKeys(passage, panel);
  const count = ["No mentions.", "1 mention."][mentions.length] ?? `${mentions.length} mentions. Choose one, by a click or the arrow keys.`;
  const asking = method.explains ? " Click any other word to ask why it is not linked." : "";
  return [hint(count + asking), legend(mentions), element("div", { className: "split" }, passage, panel)];
}

function concepts(mentions, lang) {
  const row = (concept) => ({
    label: entityLink(concept, lang),
    share: concept.confidence / mentions[0].confidence,
    figure: concept.confidence.toFixed(3),
  });
  return card(mentions.length < CONCEPTS ? "Concepts, by cosine" : `The ${CONCEPTS} nearest concepts, by cosine`, bars(mentions.map(row)));
}

// The types of the user's own names can be chosen once they have been seen.
function offer(select, mentions) {
  for (const type of new Set(mentions.map((mention) => mention.type))) {
    if (type && ![...select.options].some((option) => option.value === type)) select.append(new Option(type));
  }
}

async function annotate({ text, lang, method, threshold, type, names }, types, signal) {
  const request = { texts: [text], lang, method: method.name, explain: method.explains, names, types: type ? [type] : [], threshold: threshold ? Number(threshold) : null };
  const { documents, warnings } = await call("/api/annotate", request, signal);
  const [{ mentions, explanations, lang: read, reason }] = documents;
  // The warnings about a skipped text only repeat its reason.
  if (reason) return problem(`The text looks like '${read}', and was skipped. ${reason}`);
  const byStart = new Map(explanations.filter((entry) => entry.is_linked).map((entry) => [entry.start, entry]));
  for (const mention of mentions) mention.explanation = byStart.get(mention.start);
  offer(types, mentions);
  const doubtful = request.threshold !== 0 && method.chooses_sense ? " A threshold of 0 shows doubtful links too." : "";
  const nothing = hint(`Nothing${type ? " of that type" : ""} was found. Is the text in '${read}'?${doubtful}`);
  const isShown = mentions.length > 0 || method.explains;
  const found = isShown && (method.has_places ? highlighted(text, mentions, explanations, read, method) : concepts(mentions, read));
  const notes = [warnings.map(warning), lang === "auto" && hint(`Read as '${read}'.`), mentions.length === 0 && nothing];
  return [notes, found, passedOver(outermost(explanations), read)];
}

export function setUp(section, info) {
  const { lang, method, threshold, type, names } = section.querySelector("form").elements;
  const chosen = () => info.languages.filter((language) => [language.lang, "auto"].includes(lang.value));
  const fitted = () => chosen().flatMap((language) => language.methods);
  lang.append(automaticOption(info));
  const methods = Object.fromEntries(info.methods.map((entry) => [entry.name, entry]));
  method.append(...info.methods.map(({ name }) => new Option(name, name)));
  method.value = fitted().includes(info.default_method) ? info.default_method : info.methods[0].name;
  if (info.own_names) names.after(hint(`The server has ${info.own_names.toLocaleString("en")} more, from \`--names\`.`));
  reportOwnNames(section, info);

  let usual = null;
  const adjust = (changed) => {
    // One that is not fitted can be chosen, because its error gives the command.
    for (const option of method.options) {
      option.text = fitted().includes(option.value) ? `${option.value}: ${methods[option.value].about}` : `${option.value} (not fitted)`;
    }
    const defaults = new Set(chosen().map((language) => language.thresholds[method.value]).filter((value) => value >= 0));
    const now = defaults.size === 1 ? String([...defaults][0]) : "";
    const wasUsual = threshold.value === usual || (!changed && !threshold.value);
    if (changed === "method" || (changed !== "threshold" && wasUsual)) threshold.value = now;
    usual = now;
    section.querySelector(".default").textContent = now ? `(default ${now})` : "(each language's own)";
    if (!changed && names.value) names.closest("details").open = true;
  };
  // The arrow keys step by a hundredth, and any value may still be typed.
  threshold.onkeydown = (event) => {
    const step = { ArrowUp: 0.01, ArrowDown: -0.01 }[event.key];
    if (!step) return;
    event.preventDefault();
    const from = Number(threshold.value || chosen()[0]?.thresholds[method.value] || 0);
    threshold.value = Number(Math.min(Math.max(from + step, 0), 1).toFixed(4));
    threshold.dispatchEvent(new Event("change", { bubbles: true }));
  };
  return follow(section, (values, signal) => annotate({ ...values, method: methods[values.method] }, type, signal), { adjust });
}
