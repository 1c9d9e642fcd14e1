// A server's review: first its launch, if that is new, and then what it offers.

import { ask, button, chip, fields, make, nothing, say } from "./parts.js";
import { grants } from "./views.js";

/**
 * @typedef {{why: string, quote: string}} Flag
 * @typedef {{path: string, pieces: [string, string][]}} Field
 * @typedef {{name: string, label: string, flags: Flag[], notes: string[], fields: Field[], approvable: boolean,
 *   class: string | null, reads: boolean | null}} Item
 * @typedef {{digest: string, fields: Field[], notes: string[], flags: string[]}} Launch
 */

/** @type {(server: string, approved: string, start: (launch: string) => unknown, done: () => unknown) => Promise<Node[]>} */
export const review = async (name, approved, start, done) => {
  /** @type {{launch?: Launch, id: string, items: Item[], server: import("./views.js").Server}} */
  const { launch, id, items, server } = await ask("inspect", { server: name, launch: approved });
  const title = make("h1", "", `Review of ${name}`);
  if (launch) return [title, launchCard(launch, () => start(launch.digest))];
  if (items.length === 0 && !approved) return [nothing(`${name} matches its pins`, "There is nothing to review.")];
  const rows = items.map((item) => ({
    item,
    approve: make("input", { type: "checkbox", checked: item.approvable && item.flags.length === 0, disabled: !item.approvable }),
    reads: make("input", { type: "checkbox", checked: item.reads === true }),
  }));
  const pin = async () => {
    const left = await ask("pin", { id, answers: rows.map((row) => ({ approve: row.approve.checked, reads: row.reads.checked })) });
    say(left ? `Pinned. Still held: ${left}.` : "Pinned.");
    await done();
  };
  /** @type {(item: Item) => number} */
  const oddness = (item) => 10 * item.flags.length + item.notes.length;
  const cards = rows.toSorted((left, right) => oddness(right.item) - oddness(left.item)).map(({ item, approve, reads }) =>
    make(
      "article",
      item.flags.length ? "flagged" : "",
      make("h2", "", make("span", "quiet", `${item.label} `), item.name, item.class && chip("", item.class)),
      ...item.flags.map((flag) => make("p", "warning", flag.why, " ", make("q", "", flag.quote))),
      ...item.notes.map((note) => make("p", "quiet", note)),
      differences(item.fields, item.flags),
      make("p", "actions", make("label", "", approve, item.flags.length ? "Approve this exact text all the same" : "Approve"), item.reads !== null && make("label", "", reads, "It only reads: run it unasked")),
    ),
  );
  const footer = make("p", "actions footer", button(items.length ? "Pin what is ticked" : "Pin this launch", pin, "main"));
  return [title, make("article", "", make("h2", "", "Its grants"), grants(server)), make("section", "", ...cards), footer];
};

/** @type {(launch: Launch, start: () => unknown) => HTMLElement} */
const launchCard = (launch, start) =>
  make(
    "article",
    launch.flags.length ? "flagged" : "",
    make("h2", "", "Its command or its grants are new"),
    ...[...launch.flags, ...launch.notes].map((text) => make("p", "warning", text)),
    differences(launch.fields, []),
    make("p", "actions", button(launch.flags.length ? "Start it all the same" : "Start it, to see what it offers", start, "main")),
  );

/** @type {(changed: Field[], flags: Flag[]) => HTMLElement} */
const differences = (changed, flags) => fields(changed.map(({ path, pieces }) => [path, make("span", "", ...marked(pieces, flags))]));

/**
 * A field's pieces, with the words that a finding quotes marked in the new text.
 * @type {(pieces: [string, string][], flags: Flag[]) => Node[]}
 */
const marked = (pieces, flags) => {
  const whole = pieces.map(([tag, text]) => (tag === "-" ? "" : text)).join("");
  const patterns = flags.map(({ quote }) => quote.replace(/[^\w\s]/g, "\\$&").replace(/\s+/g, "\\s+"));
  const found = patterns.length ? new RegExp(patterns.join("|")).exec(whole) : null;
  let [from, to] = found ? [found.index, found.index + found[0].length] : [0, 0];
  return pieces.map(([tag, text]) => {
    if (tag === "-") return make("del", "", text);
    const [start, end] = [Math.max(from, 0), Math.max(to, 0)];
    const inside = text.slice(start, end);
    [from, to] = [from - text.length, to - text.length];
    return make(tag === "+" ? "ins" : "span", "", text.slice(0, start), inside && make("mark", "", inside), text.slice(end));
  });
};
