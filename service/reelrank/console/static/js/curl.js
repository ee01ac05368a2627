// The curl command behind a call.

import { address } from "./api.js";
import { h } from "./dom.js";
import { hasKeys } from "./keys.js";

const quoted = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

// Control and invisible characters could act on a terminal, or hide part of the command.
const visible = (json) =>
  json.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (found) =>
    found.split("").map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`).join(""));

// A space after each comma and colon lets a long body wrap between its values.
const spaced = (body) => JSON.stringify(body, null, 1).replace(/(,?)\n */g, (_, comma) => comma && ", ");

function command({ method, path, body, scope = "read" }) {
  const lines = [`curl ${method ? `-X ${method} ` : ""}${quoted(address(path))}`];
  if (hasKeys()) lines.push(`-H "Authorization: Bearer $${scope.toUpperCase()}_KEY"`);
  if (body) lines.push("-H 'Content-Type: application/json'", `-d ${quoted(visible(spaced(body)))}`);
  return lines.join(" \\\n  ");
}

/** Returns {element, show(...calls)}. It stays open or shut while the calls change. */
export function curlBox() {
  const code = h("code");
  const outcome = h("span.muted", { role: "status" });
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      outcome.textContent = "Copied.";
    } catch {
      // Plain HTTP beyond localhost has no clipboard.
      getSelection().selectAllChildren(code);
      outcome.textContent = "Selected; copy it from here.";
    }
  };
  const element = h("details.curl",
    h("summary", "Show as curl"),
    h("pre", code),
    h("div.actions", h("button", { onclick: copy }, "Copy"), outcome));
  const show = (...calls) => {
    const text = calls.map(command).join("\n");
    if (text === code.textContent) return;
    [code.textContent, element.hidden] = [text, !text];
    outcome.textContent = "";
  };
  return { element, show };
}
