// A link cannot carry an API key, so this page fetches a report and frames it.

import { path, send } from "./api.js";
import { h } from "./dom.js";
import { Panel } from "./panel.js";

const version = new URLSearchParams(location.search).get("version");
const panel = new Panel();
document.querySelector("main").append(panel.element);
panel.load(
  (signal) => send({ path: path`models/${version}/report` }, signal),
  (page) => panel.show(h("iframe.report", { title: "Training report", sandbox: "", srcdoc: page })),
);
