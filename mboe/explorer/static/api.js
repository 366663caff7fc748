// The OpenAPI page, drawn from /openapi.json.

import { answering, call, element, prose, send } from "./parts.js";

const resolved = (schema, spec) => (schema.$ref ? spec.components.schemas[schema.$ref.split("/").pop()] : schema);

function typeName(schema) {
  if (schema.$ref) return "object";
  if (schema.enum) return schema.enum.join(" | ");
  if (schema.anyOf) return schema.anyOf.map(typeName).join(" | ");
  return schema.items ? `list of ${typeName(schema.items)}` : schema.type;
}

function fields(schema, spec) {
  const inner = schema.items ?? schema.anyOf?.[0];
  if (inner) return fields(inner, spec);
  const { properties, required = [] } = resolved(schema, spec);
  const field = ([name, property]) =>
    element(
      "li",
      {},
      element("code", {}, name),
      element("small", {}, ` ${typeName(property)}${required.includes(name) ? "" : ", optional"} `),
      prose(property.description ?? ""),
      fields(property, spec),
    );
  return properties && element("ul", { className: "fields" }, Object.entries(properties).map(field));
}

async function answer(path, body, signal) {
  const response = await send(path, body, signal);
  const text = await response.json().then((value) => JSON.stringify(value, null, 1), () => "The answer is not JSON.");
  return [element("p", { className: response.ok ? "hint" : "error" }, `Status ${response.status}`), element("pre", {}, text)];
}

function operation(path, method, { description, requestBody, responses }, spec, own) {
  const request = requestBody?.content["application/json"].schema;
  const examples = Object.entries(request ? resolved(request, spec).properties : {}).filter(([, it]) => it.examples);
  const value = JSON.stringify(Object.fromEntries(examples.map(([name, it]) => [name, own[name] ?? it.examples[0]])));
  const body = request && element("textarea", { value, rows: 3, ariaLabel: `Body for ${path}`, spellcheck: false });
  const output = element("div");
  const ask = answering(output, (text, signal) => answer(path, text, signal));
  const onclick = () => ask(body ? body.value || " " : "");
  return element(
    "div",
    { className: "card" },
    element("h3", {}, element("code", {}, `${method.toUpperCase()} ${path}`)),
    element("p", {}, description),
    request && [element("h4", {}, "Request"), fields(request, spec)],
    element("details", {}, element("summary", {}, "Response"), fields(responses[200].content["application/json"].schema, spec)),
    body,
    element("button", { onclick }, "Send"),
    output,
  );
}

export function setUp(section, { languages, models }) {
  // The examples name what this data folder has.
  const own = { model: models[0], lang: (languages.find(({ lang }) => lang === "en") ?? languages[0])?.lang };
  const draw = answering(section.querySelector(".result"), async () => {
    const spec = await call("/openapi.json");
    const link = element("a", { href: "/openapi.json" }, "openapi.json");
    const route = ([path, methods]) => Object.entries(methods).map(([method, it]) => operation(path, method, it, spec, own));
    return [
      element("h2", {}, "JSON API ", element("small", {}, link)),
      element("p", {}, spec.info.description, prose(" A refusal has a status from 400 up, and a `detail` with the cause.")),
      Object.entries(spec.paths).map(route),
    ];
  });
  draw("");
}
