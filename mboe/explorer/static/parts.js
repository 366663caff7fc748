// What every view is made of. Strings become text nodes here, and nothing is ever parsed as HTML.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat(Infinity)) if (child || child === 0) made.append(child);
  return made;
}

// Messages put commands between backticks.
export const prose = (text) => text.split("`").map((part, at) => (at % 2 ? element("code", {}, part) : part));
export const hint = (text) => element("p", { className: "hint" }, prose(text));
export const problem = (text) => element("p", { className: "error", role: "alert" }, prose(text));
export const warning = (text) => element("p", { className: "warning" }, prose(text));
export const badge = (type) => type && [" ", element("span", { className: "type" }, type)];
export const card = (title, ...content) => element("div", { className: "card" }, element("h3", {}, title), content);

// Keeps a title in one script from reordering its neighbours in another.
export const isolated = (text) => element("bdi", {}, text);

export function entityLink({ qid, title, type }, lang) {
  const href = `#entity?${new URLSearchParams({ key: qid ?? title, lang })}`;
  const id = title && qid && [" ", element("small", {}, qid)];
  // An id of the user's own has no page.
  const name = qid && !/^Q\d+$/.test(qid) ? isolated(title) : element("a", { href }, isolated(title ?? qid));
  return element("span", {}, name, id, badge(type));
}

export const percent = (share) => `${(100 * share).toFixed(1)}%`;

// Each row is a label, a share from 0 to 1 for the bar, and optionally the figure to show and whether it was chosen.
export function bars(rows) {
  const row = ({ label, share, figure = percent(share), isChosen }) =>
    element(
      "tr",
      { className: isChosen ? "chosen" : "" },
      element("td", {}, label, isChosen && [" ", element("span", { className: "tick" }, "✓ chosen")]),
      element("td", { className: "bar" }, element("progress", { value: Math.max(share, 0), ariaHidden: "true" })),
      element("td", { className: "figure" }, figure),
    );
  return element("table", {}, element("tbody", {}, rows.map(row)));
}

// The result's place says so if the server cannot read its file of own names. The next answer replaces that.
export function reportOwnNames(section, info) {
  if (info.own_names_error) section.querySelector(".result").replaceChildren(problem(info.own_names_error));
}

// A command that reaches the data folder being served, between backticks.
export const command = (info, words) => `\`mboe ${[words, info.data_flag].join(" ").trim()}\``;

export async function send(path, body, signal) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body };
  return fetch(path, { ...(body && post), signal }).catch(() => {
    throw new Error("The server does not answer. Check that `mboe serve` is still running.");
  });
}

export async function call(path, body, signal) {
  const response = await send(path, JSON.stringify(body), signal);
  if (response.ok) return response.json();
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.detail ?? `The server failed with status ${response.status}. Its terminal has the cause.`);
}

// Returns a function that fills `place` with what `make` gives for a question. Only the last question's answer is
// shown, and asking it again while it is under way sends nothing. A new one aborts the signal of the one before,
// since a browser has only a few connections to a server.
export function answering(place, make, { waiting = () => "Working…" } = {}) {
  let asked = null;
  return async (question) => {
    const key = JSON.stringify(question);
    if (asked?.key === key) return;
    asked?.request.abort();
    const turn = (asked = { key, request: new AbortController() });
    place.ariaBusy = "true";
    place.dataset.waiting = waiting(question);
    const content = await make(question, turn.request.signal).catch((error) => problem(error.message));
    if (asked !== turn) return;
    asked = null;
    place.replaceChildren(element("div", {}, content));
    place.ariaBusy = "false";
  };
}
