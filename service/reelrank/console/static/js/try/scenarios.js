// Save the options under a name, and load or delete what is stored.

import { path, send } from "../api.js";
import { curlBox } from "../curl.js";
import { fill, h } from "../dom.js";
import { Panel } from "../panel.js";
import { confirmed } from "../parts.js";

const LIST = { path: "scenarios" };

const callOn = (method, scenario, body, headers) => ({ method, path: path`scenarios/${scenario}`, scope: "write", body, headers });
/** The server then refuses a change if the scenario is no longer the one that the reader agreed to replace. */
const onlyIf = (etag) => (etag ? { "If-Match": etag } : { "If-None-Match": "*" });
const tagOf = ({ etags }, scenario) => new Map(Object.entries(etags)).get(scenario);

/** `form` is the options' form: {options(), perRequest(), firstProblem(), showAsServed(), load(fields)}. */
export function scenariosGroup(trial, form) {
  const stored = new Panel(1);
  const name = h("input", { required: true, maxlength: 40, pattern: "[a-z0-9][a-z0-9_\\-]*", autocapitalize: "off",
    title: "Lower-case letters, digits, _ and -", "aria-label": "Scenario name", placeholder: "Name, such as home" });
  const isPublic = h("input", { type: "checkbox" });
  const outcome = h("div", { role: "status" });
  const curl = curlBox();
  const report = (tone, ...text) => fill(outcome, h(`p.notice.${tone}`, h("span", text)));
  // The tag that each scenario had when this page last loaded or saved it.
  const known = new Map();

  function fields() {
    const { [form.perRequest()]: _, ...kept } = form.options();
    return { ...kept, public: isPublic.checked || undefined };
  }

  function request(scenario) {
    const own = form.perRequest();
    return { scenario, ...(own && { [own]: form.options()[own] }) };
  }

  function showCurl() {
    const scenario = name.value || "home";
    curl.show(callOn("PUT", scenario, fields()), { path: "rank", body: { ...trial.visit(), ...request(scenario) } });
  }

  function edited() {
    fill(outcome);
    showCurl();
  }

  const refresh = (then) =>
    stored.load((signal) => send(LIST, signal), (list) => {
      const names = [...new Set([...Object.keys(list.scenarios), ...Object.keys(list.previous)])].sort();
      stored.show(names.length > 0 && h("ul.stack.tight.scenarios", names.map((scenario) => row(list, scenario))));
      then?.(list);
    });

  /** Resolves to whether it was done. `question(etag)` is asked again if someone else gets there first. */
  async function change(method, scenario, body, question) {
    for (;;) {
      try {
        const etag = tagOf(await send(LIST), scenario);
        // A storefront may be asking for this scenario right now.
        if (etag && !(await confirmed(question(etag)))) return false;
        await send(callOn(method, scenario, body, onlyIf(etag)));
        return true;
      } catch (error) {
        if (error.status === 412) continue;
        report("bad", error.message);
        return false;
      }
    }
  }

  async function save(event) {
    event.preventDefault();
    const [scenario, problem] = [name.value, form.firstProblem()];
    if (problem) return report("warn", `Not saved. ${problem.textContent}`);
    const question = (etag) => [
      known.has(scenario) && known.get(scenario) !== etag && `Someone has changed ${scenario} since you loaded it. `,
      `Replace ${scenario}? Every request that names it follows within seconds. You can load the earlier form afterwards.`,
    ];
    if (!(await change("PUT", scenario, fields(), question))) return refresh();
    form.showAsServed();
    const result = fields().for_each ? " in a page gets its shelves, which the Page view shows." : " gets the list that is shown.";
    report("good", "Saved. A request with ", h("code", JSON.stringify(request(scenario))), result,
      form.perRequest() && [" Send ", h("code", form.perRequest()), " with each request."]);
    refresh((list) => known.set(scenario, tagOf(list, scenario)));
  }

  async function remove(scenario) {
    if (await change("DELETE", scenario, undefined, () => `Delete ${scenario}? Requests that name it will be refused.`)) {
      report("good", `Deleted ${scenario}.`);
    }
    refresh();
  }

  /** `part` is "scenarios" or "previous". The list is read again, since the one on the page may be old. */
  const load = (part, scenario, message) =>
    refresh((list) => {
      if (!Object.hasOwn(list[part], scenario)) return report("warn", `Someone has deleted ${scenario}.`);
      name.value = scenario;
      known.set(scenario, tagOf(list, scenario));
      const { public: wasPublic, ...rest } = list[part][scenario];
      isPublic.checked = Boolean(wasPublic);
      form.load(rest);
      report("good", message);
    });

  function row({ scenarios, previous }, scenario) {
    const button = (selector, text, label, onclick) => h(selector, { "aria-label": label, "data-focus": label, onclick }, text);
    const exists = Object.hasOwn(scenarios, scenario);
    return h("li.actions",
      h("span", h("code", scenario), " ", exists ? scenarios[scenario].public && h("span.badge.new", "public") : h("span.badge", "deleted")),
      exists && button("button", "Load", `Load ${scenario}`,
        () => load("scenarios", scenario, `Loaded ${scenario}. Changes stay here until you save.`)),
      Object.hasOwn(previous, scenario) && button("button.quiet", "Earlier form", `Earlier form of ${scenario}`,
        () => load("previous", scenario, `Loaded the earlier form of ${scenario}. Save it to bring it back.`)),
      exists && button("button.quiet", "Delete", `Delete ${scenario}`, () => remove(scenario)));
  }

  // The list comes last, so that the button stays where it is while the list loads.
  const element = h("details", { ontoggle: () => element.open && refresh() },
    h("summary", "Scenarios"),
    h("div.stack.editor",
      h("p.muted", "A scenario stores the purpose, filters and rules on the server, so that a storefront only sends its name."),
      h("form.inline.adding", { onsubmit: save }, name, h("button.primary", "Save scenario")),
      h("label.check", isPublic, "Public: a web page may ask for it with an event key"),
      outcome, stored.element, curl.element));
  name.addEventListener("input", (event) => {
    event.stopPropagation();
    showCurl();
  });
  return { element, showCurl, edited };
}
