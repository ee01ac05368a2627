// Ask for an API key. Requests that are refused together share one prompt.

import { h, newId } from "./dom.js";
import { keyFor, setKey } from "./keys.js";

const PURPOSES = {
  read: "This server answers only with one of its REELRANK_READ_KEYS.",
  write: "A change to what is stored takes one of the server's REELRANK_WRITE_KEYS.",
};
const open = new Map();

function prompt(scope) {
  const refused = Boolean(keyFor(scope));
  setKey(scope, null);
  const [titleId, noteId] = [newId(), newId()];
  const input = h("input", {
    type: "password",
    required: true,
    autocomplete: "off",
    // Anything else cannot travel in a header.
    pattern: "\\s*[!-~][ -~]*",
    title: "Plain ASCII letters, digits and punctuation",
    "aria-describedby": noteId,
  });
  const submit = (event) => {
    event.preventDefault();
    setKey(scope, input.value.trim());
    dialog.close();
  };
  const dialog = h("dialog.prompt", { "aria-labelledby": titleId },
    h("form.stack", { onsubmit: submit },
      h("h2", { id: titleId }, `Enter a ${scope} key`),
      h("div.stack", { id: noteId },
        h("p.muted", `${PURPOSES[scope]} It is kept until you close this tab.`),
        refused && h("p.notice.bad", `That key was refused. Is it a ${scope} key?`)),
      h("label.field", "API key", input),
      h("div.actions",
        h("button.primary", "Continue"),
        h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"))));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      open.delete(scope);
      resolve(Boolean(keyFor(scope)));
    });
  });
}

/** Resolves to whether a key was entered. */
export function askForKey(scope) {
  if (!open.has(scope)) open.set(scope, prompt(scope));
  return open.get(scope);
}
