// What every view is made of. Text reaches the page only as text nodes.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {object | string} properties A string is a class name.
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), typeof properties === "string" ? { className: properties } : properties);
  element.append(...children.filter((child) => typeof child === "string" || child instanceof Node));
  return element;
}

/** @type {(label: string, act: () => unknown, kind?: string, key?: string) => HTMLButtonElement} */
export const button = (label, act, kind = "", key = "") =>
  make("button", { className: kind, onclick: () => attempt(act) }, label, key && make("kbd", "", key));

/** @type {(kind: string, text: string) => HTMLElement} */
export const chip = (kind, text) => make("span", `chip ${kind}`, text);

/** @type {(rows: [string, Child][]) => HTMLElement} */
export const fields = (rows) => make("dl", "", ...rows.flatMap(([name, value]) => [make("dt", "", name), make("dd", "", value)]));

/** @type {(title: string, text: string) => HTMLElement} */
export const nothing = (title, text) => make("section", "nothing", make("h2", "", title), make("p", "", text));

/** @param {string} text */
export function say(text) {
  document.querySelector("#status")?.replaceChildren(make("span", "", text));
}

/** @param {() => unknown} act */
export async function attempt(act) {
  try {
    await act();
  } catch (error) {
    say(error instanceof Error ? error.message : String(error));
  }
}

/** @type {(path: string, body?: object, token?: string) => Promise<any>} */
export const ask = async (path, body = {}, token = sessionStorage.token) => {
  const headers = { authorization: `Bearer ${token}` };
  const answer = await fetch(`/api/${path}`, { method: "POST", headers, body: JSON.stringify(body) });
  if (!answer.ok) throw new Error(await answer.text());
  return answer.json();
};
