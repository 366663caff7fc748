// The names of the wikis' languages.

const standard = new Intl.DisplayNames(["en"], { type: "language", fallback: "none" });
// As language tags, these codes mean nothing or something else.
const OWN = {
  als: "Alemannic",
  nrm: "Norman",
  simple: "Simple English",
  "zh-classical": "Classical Chinese",
  "zh-min-nan": "Southern Min",
  "zh-yue": "Cantonese",
};

// The code comes first, so that typing it chooses it.
export function languageLabel(code) {
  const name = OWN[code] ?? (/^[a-z]{2,3}$/.test(code) && standard.of(code));
  return name ? `${code}: ${name}` : code;
}

// The choice of identifying the language. Its label names the built languages that cannot be recognised.
export function automaticOption(info) {
  const unknown = info.languages.filter((language) => !language.is_identifiable).map((language) => language.lang);
  return new Option(unknown.length ? `automatic (never ${unknown.join(", ")})` : "automatic", "auto");
}

// Sets a chooser to the language that the page's address names, and returns whether that changed it.
// A language that is not on offer is added, so that the answer is about that language and never about an earlier choice.
export function chooseFromAddress(select, query) {
  const code = query.get("lang")?.trim().toLowerCase();
  if (!code || code === select.value) return false;
  if (![...select.options].some((option) => option.value === code)) select.append(new Option(languageLabel(code), code));
  select.value = code;
  return true;
}
