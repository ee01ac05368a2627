// A part of the page that loads. Only its newest load is ever shown.

import { fill, h } from "./dom.js";

const skeleton = (rows) =>
  h("div.skeleton", h("span.unseen", "Loading"), Array.from({ length: rows }, () => h("div")));

const failure = (error, retry) =>
  h("div.notice.bad", { role: "alert" },
    h("p", error.message),
    h("button", { onclick: retry, "data-focus": "retry" }, error.status === 401 ? "Enter key" : "Try again"));

export class Panel {
  #pending;
  #skeletonRows;
  element = h("div.panel");

  constructor(skeletonRows = 6) {
    this.#skeletonRows = skeletonRows;
    this.reset();
  }

  get busy() {
    return this.element.ariaBusy === "true";
  }

  reset() {
    this.show(skeleton(this.#skeletonRows));
  }

  show(...children) {
    fill(this.element, ...children);
  }

  cancel() {
    this.#pending?.abort();
    this.element.ariaBusy = "false";
  }

  /** `fetchData(signal)` asks the server, and `render(data)` shows the result. Resolves to the error, if any. */
  async load(fetchData, render) {
    this.cancel();
    const { signal } = (this.#pending = new AbortController());
    this.element.ariaBusy = "true";
    try {
      const data = await fetchData(signal);
      if (!signal.aborted) render(data);
    } catch (error) {
      if (signal.aborted) return null;
      this.show(failure(error, () => this.load(fetchData, render)));
      return error;
    } finally {
      if (!signal.aborted) this.element.ariaBusy = "false";
    }
    return null;
  }
}
