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
