// Signs in, switches between the views, and keeps the queue live.

import { checkLog, log } from "./log.js";
import { Disconnected, NOT_CONNECTED, RECONNECT, ask, attempt, button, messageOf, nothing, warning } from "./parts.js";
import { Queue } from "./queue.js";
import { review } from "./review.js";
import { servers } from "./servers.js";

/** The console answers a poll within three seconds. One that stays silent for longer has been suspended. */
const SILENCE_MS = 10_000;
const RETRY_MS = 2000;

/**
 * @typedef {() => Promise<Node[]>} View
 * @typedef {"Queue" | "Servers" | "Review" | "Log"} ViewName
 */

/**
 * The queue, or a title and a text that say why it is not known.
 * @type {{questions: import("./card.js").Question[]} | {unknown: [string, string]}}
 */
let known = { unknown: ["Connecting", "The queue has not been read yet."] };
/** @type {ViewName} */
let current = "Queue";
/** Counts the changes of view, so that a slow view cannot replace a later one. */
let turn = 0;
/** Set while its cards are on the page. @type {Queue | undefined} */
let queue;

/** @type {[ViewName, () => unknown][]} */
const TABS = [
  ["Queue", () => showQueue()],
  ["Servers", () => show("Servers", () => servers(showReview))],
  ["Log", () => show("Log", log)],
];

/** @param {Node[]} content */
function fill(content) {
  document.querySelector("main")?.replaceChildren(...content);
}

/** @type {(name: ViewName, content: Node[]) => number} */
const switchTo = (name, content) => {
  [current, queue] = [name, undefined];
  fill(content);
  scrollTo(0, 0);
  drawHeader();
  return ++turn;
};

/** @type {(name: ViewName, view: View, meanwhile?: Node[]) => Promise<void>} */
const show = async (name, view, meanwhile = []) => {
  const own = switchTo(name, meanwhile);
  const content = await view().catch((error) => [nothing("That did not work", messageOf(error))]);
  if (turn === own) fill(content);
};

/** @type {(server: string, answers?: import("./review.js").Answers) => Promise<void>} */
const showReview = (server, answers = {}) => {
  const own = turn + 1;
  /** @type {import("./review.js").Steps} */
  const steps = {
    open: (given) => showReview(server, given),
    leave: () => turn === own && showQueue(),
  };
  return show("Review", () => review(server, answers, steps), [
    nothing(
      `Reviewing ${server}`,
      "If you have approved its command, Toolweir starts it and compares its tools with those that you approved.",
    ),
  ]);
};

function showQueue() {
  switchTo("Queue", []);
  drawQueue();
}

function drawQueue() {
  if ("unknown" in known) {
    queue = undefined;
    return fill([nothing(...known.unknown)]);
  }
  if (!queue) fill([(queue = new Queue(showReview)).element]);
  queue.update(known.questions);
}

const tabs = TABS.map(([name, open], at) => ({
  name,
  open,
  element: button(name, () => void open(), "", String(at + 1)),
}));
document.querySelector("nav")?.replaceChildren(...tabs.map(({ element }) => element));

function drawHeader() {
  const count = "questions" in known && known.questions.length > 0 ? ` (${known.questions.length})` : "";
  document.title = "unknown" in known ? "Toolweir: not connected" : `Toolweir${count}`;
  tabs[0].element.firstChild?.replaceWith(`Queue${count}`);
  for (const { name, element } of tabs) element.className = name === current ? "current" : "";
  const problem = "unknown" in known && current !== "Queue" ? [warning(known.unknown.join(". "), "grave")] : [];
  document.querySelector("#connection")?.replaceChildren(...problem);
}

document.addEventListener("keydown", (event) => {
  const isTyping =
    event.target instanceof HTMLSelectElement ||
    (event.target instanceof HTMLInputElement && event.target.type === "search");
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  attempt(() => (key === "y" || key === "n" ? queue?.press(key) : tabs[Number(key) - 1]?.open()));
});
// A warning that appears above the cards moves them.
new ResizeObserver(() => queue?.unsettle()).observe(/** @type {Element} */ (document.querySelector("aside")));
for (const change of ["scroll", "resize"]) addEventListener(change, () => queue?.followView());
// A new address that is pasted into this tab differs only in its fragment.
addEventListener("hashchange", () => location.reload());

async function signIn() {
  const token = location.hash.slice(1);
  history.replaceState(null, "", "/");
  // If the address has been used, this tab may still have the token that it got for it.
  if (token) sessionStorage.token = await ask("enter", {}, { token }).catch(() => sessionStorage.token);
}

async function follow() {
  for (let version = ""; ;) {
    try {
      const changed = await ask("queue", { known: version }, { signal: AbortSignal.timeout(SILENCE_MS) });
      if (!changed) continue;
      [version, known] = [changed.known, { questions: changed.questions }];
    } catch (error) {
      const isCutOff = error instanceof Disconnected || error instanceof DOMException;
      [version, known] = [
        "",
        {
          unknown: isCutOff
            ? [NOT_CONNECTED, `Questions may be waiting. ${RECONNECT}`]
            : ["The queue cannot be read", messageOf(error)],
        },
      ];
    }
    drawHeader();
    if (current === "Queue") drawQueue();
    if ("unknown" in known) await new Promise((wake) => setTimeout(wake, RETRY_MS));
  }
}

showQueue();
await signIn();
checkLog();
await follow();
