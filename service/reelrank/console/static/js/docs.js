// Swagger UI, with examples that fit the model being served.

import { address, allows } from "./api.js";
import { keyFor } from "./keys.js";

async function optional(path) {
  const key = keyFor("read");
  const reply = await fetch(address(path), { headers: key ? { Authorization: `Bearer ${key}` } : {} });
  return reply.ok ? reply.json() : null;
}

const [spec, ready] = await Promise.all(["openapi.json", "readyz"].map(optional));
const popular = (await allows(keyFor("read"), "read")) ? await optional("items?k=1") : null;

function example(method, { name, schema }) {
  const known = method === "get" && { version: ready?.model_version, item_id: popular?.items[0]?.item_id }[name];
  return known || schema.examples?.[0];
}

for (const [method, operation] of Object.values(spec.paths).flatMap(Object.entries)) {
  for (const parameter of operation.parameters ?? []) parameter.example = example(method, parameter);
}
spec.servers = [{ url: address(".").slice(0, -1) }];

document.documentElement.classList.toggle("dark-mode", matchMedia("(prefers-color-scheme: dark)").matches);

SwaggerUIBundle({
  spec,
  dom_id: "#swagger",
  tryItOutEnabled: true,
  defaultModelsExpandDepth: 0,
  // The default sends the schema's address to a public validator.
  validatorUrl: null,
});
