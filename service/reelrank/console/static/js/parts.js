// Small pieces that several views use.

import { h, newId } from "./dom.js";

export function card(title, ...children) {
  const id = newId();
  return h("section.card", { "aria-labelledby": id }, h("h2", { id }, title), children);
}

export const intro = (title, text) => h("div.intro", h("h1", { tabindex: -1 }, title), h("p.muted", text));
export const empty = (title, ...hint) => h("div.empty", h("strong", title), h("p.muted", hint));
export const tile = (title, figure, note, chart) => h("div.card.tile", h("h2.label", title), h("strong", figure), h("p.muted", note), chart);
export const meter = (share) => h("span.meter", { "--share": share, "aria-hidden": "true" });

export const token = (name, remove) =>
  h("button.token", { type: "button", "aria-label": `Remove ${name}`, onclick: remove }, h("bdi", name));

// A table that does not fit shows each row as a block. The ruler has the table's room, and a height that never changes.
const rulers = new ResizeObserver((entries) => {
  for (const { target: ruler } of entries) {
    const own = ruler.nextElementSibling;
    own.classList.remove("stacked");
    own.classList.toggle("stacked", own.offsetWidth > ruler.offsetWidth + 1);
  }
});

/** The first column names the rows, and the others hold figures. */
export function table(label, [first, ...columns], rows) {
  const ruler = h("div");
  rulers.observe(ruler);
  return h("div", ruler,
    h("table", { "aria-label": label },
      h("thead", h("tr", [first, ...columns].map((column) => h("th", { scope: "col" }, column)))),
      h("tbody", rows.map(([name, ...cells]) =>
        h("tr", h("th", { scope: "row" }, name), cells.map((cell, at) => h("td", { "data-column": columns[at] }, cell)))))));
}

/** The browser's Back closes the dialog, and closing it in any other way takes its step out of the history. */
export function showAsStep(dialog) {
  const step = `${performance.timeOrigin} ${newId()}`;
  const closed = new AbortController();
  history.pushState({ step }, "");
  addEventListener("popstate", () => dialog.close(), { signal: closed.signal });
  dialog.addEventListener("close", () => {
    closed.abort();
    if (history.state?.step === step) history.back();
  }, { once: true });
  dialog.showModal();
}

export function debounced(action, delayMs = 200) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, delayMs);
  };
}

/** Resolves to whether the reader agrees. */
export function confirmed(question) {
  const id = newId();
  const dialog = h("dialog.prompt", { "aria-labelledby": id },
    h("div.stack", h("p", { id }, question), h("div.actions",
      h("button.primary", { onclick: () => dialog.close("yes") }, "Confirm"),
      h("button", { autofocus: true, onclick: () => dialog.close() }, "Cancel"))));
  document.body.append(dialog);
  showAsStep(dialog);
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
