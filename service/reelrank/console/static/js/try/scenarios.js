// Save the options under a name, and load or delete what is stored.

import { path, send } from "../api.js";
import { curlBox } from "../curl.js";
import { fill, h } from "../dom.js";
import { Panel } from "../panel.js";
import { confirmed } from "../parts.js";

/** `options()` gives the fields to save, and `load(fields)` puts stored ones into the form. */
export function scenariosGroup(trial, options, load) {
  const stored = new Panel(1);
  const name = h("input", { required: true, maxlength: 40, pattern: "[a-z0-9][a-z0-9_\\-]*", autocapitalize: "off",
    title: "Lower-case letters, digits, _ and -", "aria-label": "Scenario name", placeholder: "Name, such as home" });
  const outcome = h("div", { role: "status" });
  const curl = curlBox();
  const callOn = (method, scenario, body) => ({ method, path: path`scenarios/${scenario}`, scope: "write", body });
  const report = (tone, text) => fill(outcome, h(`p.notice.${tone}`, text));

  function showCurl() {
    const scenario = name.value || "home";
    curl.show(callOn("PUT", scenario, options()), { path: "rank", body: { ...trial.visit(), scenario } });
  }

  async function change(call, question, done) {
    // A storefront may be asking for this scenario right now.
    if (question && !(await confirmed(question))) return;
    try {
      await send(call);
      report("good", done);
      refresh();
    } catch (error) {
      report("bad", error.message);
    }
  }

  function row([scenario, fields]) {
    const open = () => {
      name.value = scenario;
      load(fields);
      report("good", `Loaded ${scenario}. Changes stay here until you save.`);
    };
    const remove = () =>
      change(callOn("DELETE", scenario), `Delete ${scenario}? Requests that name it will be refused.`, `Deleted ${scenario}.`);
    return h("li.actions", h("code", scenario),
      h("button", { "aria-label": `Load ${scenario}`, "data-focus": `load ${scenario}`, onclick: open }, "Load"),
      h("button.quiet", { "aria-label": `Delete ${scenario}`, onclick: remove }, "Delete"));
  }

  let names = [];
  const refresh = () =>
    stored.load((signal) => send({ path: "scenarios" }, signal), ({ scenarios }) => {
      names = Object.keys(scenarios);
      stored.show(names.length > 0 && h("ul.stack.tight.scenarios", Object.entries(scenarios).map(row)));
    });

  function save(event) {
    event.preventDefault();
    const scenario = name.value;
    change(callOn("PUT", scenario, options()),
      names.includes(scenario) && `Replace ${scenario}? Every request that names it follows within seconds.`,
      `Saved. A request with "scenario": "${scenario}" now ranks this way.`);
  }

  const element = h("details", { ontoggle: () => element.open && refresh() },
    h("summary", "Scenarios"),
    h("div.stack.editor",
      h("p.muted", "A scenario stores the purpose, filters and rules on the server, so that a storefront only sends its name."),
      stored.element,
      h("form.inline.adding", { onsubmit: save }, name, h("button.primary", "Save scenario")),
      outcome, curl.element));
  name.addEventListener("input", (event) => {
    event.stopPropagation();
    showCurl();
  });
  return { element, showCurl };
}
