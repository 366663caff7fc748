// The view of a saved model's answer.

import { follow } from "./forms.js";
import { automaticOption, languageLabel } from "./languages.js";
import { bars, call, card, command, element, entityLink, hint, isolated, percent, reportOwnNames, warning } from "./parts.js";

const OTHER = "other";
const used = new Set();

function waiting({ text, model }) {
  if (!used.has(model)) return "Loading the model, which takes some seconds the first time, and classifying…";
  return `Classifying ${text.length.toLocaleString("en")} characters, and making vectors for new entities…`;
}

function attention({ entities, entity_count: count, lang }) {
  const row = (entity) => ({
    label: [entityLink(entity, lang), entity.mention && [" for “", isolated(entity.mention), "”"]],
    share: entity.attention,
  });
  return card(
    "Entities, by attention",
    count ? bars(entities.map(row)) : hint("No entity counted."),
    count > entities.length && hint(`These are the first ${entities.length} of ${count.toLocaleString("en")}.`),
  );
}

function strongestWords({ words }) {
  const entry = (word) => element("li", {}, isolated(word));
  return words.length > 0 && card("Words, by their pull toward the likeliest label", element("ul", { className: "inline words" }, words.map(entry)));
}

async function classify({ text, lang, code, model }, signal) {
  const request = { texts: [text], lang: lang === OTHER ? code : lang, model };
  const { documents, warnings } = await call("/api/classify", request, signal);
  used.add(model);
  const [answer] = documents;
  const classes = Object.entries(answer.scores)
    .sort((first, second) => second[1] - first[1])
    .map(([label, share]) => ({ label: isolated(label), share, isChosen: answer.labels.includes(label) }));
  const whole = answer.entity_count ? " Entities come from all of it." : "";
  const isPart = answer.part_read > 0 && answer.part_read < 1;
  if (answer.reason) {
    return [warnings.map(warning), hint(`The model cannot tell about this text: ${answer.reason}.`)];
  }
  return [
    warnings.map(warning),
    isPart && warning(`The encoder read only the first ${percent(answer.part_read)} of the text.${whole}`),
    lang === "auto" && hint(`Read as '${answer.lang}'.`),
    answer.is_adapted && hint(`The model is adapted to '${answer.lang}'.`),
    element(
      "div",
      { className: "cards" },
      card("Probabilities", bars(classes), !answer.labels.length && hint("No label is over the model's threshold.")),
      attention(answer),
      strongestWords(answer),
    ),
  ];
}

export function setUp(section, info) {
  const form = section.querySelector("form");
  const { lang, code, model } = form.elements;
  if (!info.models.length) {
    form.hidden = true;
    const train = command(info, "train --labels sports,politics --name topics");
    section.querySelector(".result").replaceChildren(hint(`There is no saved model yet. Run ${train}, then reload this page.`));
    return;
  }
  reportOwnNames(section, info);
  const built = info.languages.map((language) => language.lang);
  const builtOptions = [...lang.options];
  // Among hundreds of options, typing fr would stop at frp. So those that are not built have a box of their own.
  const otherOptions = info.wikipedias.filter((other) => !built.includes(other)).map((other) => new Option(other, other));
  code.list.append(...otherOptions);
  model.append(...info.models.map((name) => new Option(name)));
  lang.append(automaticOption(info), new Option("other, not built…", OTHER, false, !built.length));
  if (!built.length) code.value = "en";
  const adjust = () => {
    code.disabled = code.closest("label").hidden = lang.value !== OTHER;
    const unbuilt = info.text_readers.includes(model.value) ? "text alone" : "not read";
    for (const own of [...builtOptions, ...otherOptions]) {
      const marks = [!built.includes(own.value) && unbuilt, info.adapted[model.value]?.includes(own.value) && "adapted"].filter(Boolean);
      own.text = languageLabel(own.value) + (marks.length ? ` (${marks.join(", ")})` : "");
    }
  };
  return follow(section, classify, { adjust, waiting });
}
