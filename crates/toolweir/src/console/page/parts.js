// What every view is made of. Text reaches the page only as text nodes.

/**
 * @typedef {Node | string | false | null | undefined} Child
 * @typedef {"" | "main" | "lesser"} ButtonStyle
 * @typedef {"allow" | "ask" | "deny" | "retry" | "failed" | "hold" | "approved"
 *   | "declined" | "pinned" | "notice"} Verdict
 * @typedef {Verdict | "" | "quiet" | "private" | "untrusted" | "exit"} ChipStyle
 * @typedef {"enter" | "queue" | "answer" | "servers" | "programs" | "inspect" | "grant" | "pin" | "log"
 *   | "verify"} Endpoint
 */

export const NOT_CONNECTED = "This page is not connected";
export const RECONNECT = "Run `toolweir console` for a new address.";

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {object | string} properties A string is a class name.
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(
    document.createElement(tag),
    typeof properties === "string" ? { className: properties } : properties,
  );
  element.append(...children.filter((child) => typeof child === "string" || child instanceof Node));
  return element;
}

/**
 * A button that acts once at a time. The second click of a double click does nothing, since it may land on whatever
 * the first one has brought to that spot.
 * @type {(label: string, act: () => unknown, style?: ButtonStyle, key?: string) => HTMLButtonElement}
 */
export const button = (label, act, style = "", key = "") => {
  let isBusy = false;
  /** @param {MouseEvent} event */
  const onclick = async (event) => {
    if (isBusy || event.detail > 1) return;
    isBusy = true;
    await attempt(act);
    isBusy = false;
  };
  return make("button", { className: style, onclick }, label, key && make("kbd", "", key));
};

/** A short coloured label. @type {(style: ChipStyle, text: string) => HTMLElement} */
export const chip = (style, text) => make("span", `chip ${style}`, text);

/** @type {(text: string, style?: "" | "grave") => HTMLElement} */
export const warning = (text, style = "") =>
  make(
    "p",
    `warning ${style}`,
    text.replace(/^./, (letter) => letter.toUpperCase()),
  );

/** @type {(rows: [string, Child][]) => HTMLElement} */
export const fields = (rows) =>
  make("dl", "", ...rows.flatMap(([name, value]) => [make("dt", "", name), make("dd", "", value)]));

/**
 * What a view shows in place of its content.
 * @type {(title: string, text: string, ...more: Child[]) => HTMLElement}
 */
export const nothing = (title, text, ...more) =>
  make("section", "nothing", make("h2", "", title), make("p", "", text), ...more);

/** Shows a message in the corner for a few seconds. @type {(text: string, detail?: string) => void} */
export const say = (text, detail = "") => {
  // On a narrow screen the message may cover a button, so a click removes it.
  const message = make("span", { onclick: () => message.remove() }, text, detail && make("small", "", detail));
  document.querySelector("#status")?.replaceChildren(message);
};

/** @type {(error: unknown) => string} */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** Runs `act`, and tells the user if it fails. @param {() => unknown} act */
export async function attempt(act) {
  try {
    await act();
  } catch (error) {
    say(messageOf(error));
  }
}

/** The console did not answer, or no longer knows this page. */
export class Disconnected extends Error {
  constructor() {
    super(`${NOT_CONNECTED}. ${RECONNECT}`);
  }
}

/**
 * Sends a request to the console, and resolves to its answer.
 * @type {(path: Endpoint, body?: object, options?: {token?: string, signal?: AbortSignal}) => Promise<any>}
 */
export const ask = async (path, body = {}, { token = sessionStorage.token, signal } = {}) => {
  const headers = { authorization: `Bearer ${token}` };
  const answer = await fetch(`/api/${path}`, { method: "POST", headers, body: JSON.stringify(body), signal }).catch(
    () => null,
  );
  if (!answer || answer.status === 401) throw new Disconnected();
  if (!answer.ok) throw new Error(await answer.text());
  return answer.json();
};
