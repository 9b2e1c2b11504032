// What both pages are built with. Text enters a page only as text nodes, never as markup.

export const $ = (id) => document.getElementById(id);
export const percent = (probability) => `${Math.round(100 * probability)}%`;

/** `kind` is a tag with its classes, such as "button.primary". A child that is false is left out. */
export function element(kind, properties = {}, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

export const button = (label, onclick, kind = "") => element(`button${kind}`, { type: "button", onclick }, label);

/**
 * Fills a node again only if `from` has changed, so that typing elsewhere moves no focus.
 * A control with a `name` gets the focus back.
 */
export function refill(node, from, children) {
  const key = JSON.stringify([document.documentElement.lang, from]);
  if (node.key === key) return;
  const focused = node.contains(document.activeElement) && document.activeElement.name;
  node.key = key;
  node.replaceChildren(...children().filter(Boolean));
  if (focused) [...node.querySelectorAll("[name]")].find(({ name }) => name === focused)?.focus();
}

export const fillList = (node, lines) => refill(node, lines, () => lines.map((line) => element("li", {}, line)));

/** Leaves a field alone that has the value already, so that its cursor stays where it is. */
export function setValue(field, value) {
  if (field.value !== String(value)) field.value = value;
}
