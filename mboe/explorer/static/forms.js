// A view's form: what is typed and chosen in it outlasts a reload, and its result follows it.

import { chooseFromAddress } from "./languages.js";
import { answering } from "./parts.js";

export const valuesOf = (form) => Object.fromEntries(new FormData(form));

function keep(section, state) {
  try {
    sessionStorage.setItem(section.id, JSON.stringify(state));
  } catch {
    // The text is too long to keep, or storage is turned off.
  }
}

function kept(section) {
  try {
    return JSON.parse(sessionStorage.getItem(section.id)) ?? {};
  } catch {
    return {};
  }
}

// `adjust` is called with the name of the field that has changed, before anything is asked.
export function follow(section, make, { adjust = () => {}, waiting } = {}) {
  const [form, result] = [section.querySelector("form"), section.querySelector(".result")];
  const answer = answering(result, make, { waiting });
  let { values = {}, asked = null } = kept(section);
  const update = () => {
    keep(section, { values: valuesOf(form), asked: Boolean(asked) });
    section.querySelector(".old").hidden = !asked || asked === JSON.stringify(valuesOf(form));
  };
  const ask = async () => {
    asked = JSON.stringify(valuesOf(form));
    update();
    await answer(valuesOf(form));
  };

  for (const [name, value] of Object.entries(values)) {
    const field = form.elements[name];
    if (field && (!field.options || [...field.options].some((option) => option.value === value))) field.value = value;
  }
  adjust(null);
  form.addEventListener("input", update);
  form.addEventListener("change", ({ target }) => {
    // An address that names a language follows the chooser, or a reload would undo the choice.
    if (target.name === "lang" && location.hash.startsWith(`#${section.id}?`)) {
      location.replace(`#${section.id}?${new URLSearchParams({ lang: target.value })}`);
    }
    adjust(target.name);
    if (asked && target.name !== "text" && form.checkValidity()) ask();
    else update();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    await ask();
    if (!section.hidden && result.getBoundingClientRect().top > innerHeight * 0.55) result.scrollIntoView();
  });
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  // The result from before a reload is asked for again when its view is opened.
  let isDue = Boolean(asked);
  asked = null;
  return (query) => {
    if (chooseFromAddress(form.elements.lang, query)) form.elements.lang.dispatchEvent(new Event("change", { bubbles: true }));
    if (isDue && !asked && form.checkValidity()) ask();
    isDue = false;
  };
}
