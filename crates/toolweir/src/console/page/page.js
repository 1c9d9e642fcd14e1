// Signs in, switches between the views, and keeps the queue live.

import { ask, attempt, button, nothing } from "./parts.js";
import { queue } from "./queue.js";
import * as reviews from "./review.js";
import * as views from "./views.js";

/** @type {import("./queue.js").Question[]} */
let questions = [];
let current = "Queue";

/** @type {Record<string, () => Node[] | Promise<Node[]>>} */
const TABS = { Queue: () => queue(questions, review), Servers: () => views.servers(review), Log: views.log };

/** @type {(server: string, approved?: string) => Promise<void>} */
const review = (server, approved = "") => show("Review", () => reviews.review(server, approved, (launch) => review(server, launch), () => show("Queue")));

/** @param {Node[]} content */
function fill(content) {
  document.querySelector("main")?.replaceChildren(...content);
}

function drawTabs() {
  const count = questions.length ? ` (${questions.length})` : "";
  document.title = `Toolweir${count}`;
  const tabs = Object.keys(TABS).map((name, at) => button(name + (at ? "" : count), () => show(name), name === current ? "current" : "", String(at + 1)));
  document.querySelector("nav")?.replaceChildren(...tabs);
}

/** @type {(name: string, view?: () => Node[] | Promise<Node[]>) => Promise<void>} */
const show = async (name, view = TABS[name]) => {
  current = name;
  drawTabs();
  if (name === "Review") fill([nothing("Starting the server", "Its lists are being compared with its pins.")]);
  const content = await Promise.resolve().then(view).catch((error) => [nothing("That did not work", error.message)]);
  if (current === name) fill(content);
};

document.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof HTMLSelectElement || (event.target instanceof HTMLInputElement && event.target.type === "search");
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  [...document.querySelectorAll("kbd")].find((key) => key.textContent === event.key)?.parentElement?.click();
});

async function follow() {
  const invitation = location.hash.slice(1);
  history.replaceState(null, "", "/");
  if (invitation) sessionStorage.token = await ask("enter", {}, invitation);
  for (let known = ""; ; ) {
    const changed = await ask("queue", { known });
    if (!changed) continue;
    ({ known, questions } = changed);
    await attempt(() => (current === "Queue" ? show("Queue") : drawTabs()));
  }
}

follow().catch(() => fill([nothing("This page is not connected", "Run `toolweir console` for a new address.")]));
