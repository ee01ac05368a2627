// Elements are only ever built here, from nodes and text: no string is parsed as markup.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    // The policy forbids style attributes, but not properties.
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...present(children));
  return node;
}

/** h("p.note", {title: "A tip"}, "text", child). The attributes are optional; false children are skipped. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  return build(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
}

export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replace the children. Keyboard focus passes to the new element with the same `data-focus`. */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  parent.replaceChildren(...present(children));
  if (!focused || focused === document.activeElement) return;
  const twins = [...parent.querySelectorAll("[data-focus]")];
  const heir = focused.isConnected ? focused : twins.find((one) => one.dataset.focus === focused.dataset.focus);
  if (!heir) parent.tabIndex = -1;
  (heir ?? parent).focus({ preventScroll: true });
}

let lastId = 0;
export const newId = () => `id-${++lastId}`;
