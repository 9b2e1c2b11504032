// What both pages are built with. Text enters a page only as text nodes, never as markup.

export const $ = (id) => document.getElementById(id);
export const percent = (probability) => `${Math.round(100 * probability)}%`;

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Fills a node again only if `from` has changed, so that typing elsewhere moves no focus. */
export function refill(node, from, children) {
  const key = JSON.stringify([document.documentElement.lang, from]);
  if (node.key !== key) node.replaceChildren(...children());
  node.key = key;
}
