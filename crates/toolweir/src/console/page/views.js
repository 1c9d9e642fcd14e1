// The servers, a review, and the audit log.

import { ask, attempt, button, chip, fields, make, nothing, say } from "./parts.js";

/**
 * @typedef {{name: string, line: string, held: boolean, unconfined: boolean, reads: number, writes: number, private: boolean,
 *   untrusted: boolean, reach: string, read: string[], write: string[], net: string[]}} Server
 * @typedef {{exit: string, text: string, remedy: string}} Triple
 * @typedef {{why: string, quote: string}} Flag
 * @typedef {{name: string, label: string, flags: Flag[], notes: string[], fields: {path: string, pieces: [string, string][]}[],
 *   approvable: boolean, class: string | null, reads: boolean | null}} Item
 */

/** @type {(review: (server: string) => unknown) => Promise<Node[]>} */
export const servers = async (review) => {
  /** @type {{servers: Server[], triples: Triple[]}} */
  const { servers, triples } = await ask("servers");
  /** @type {(title: string, kind: string, has: (server: Server) => boolean) => HTMLElement} */
  const group = (title, kind, has) => make("div", kind, make("h3", "", title), make("p", "chips", ...servers.filter(has).map(({ name }) => chip(kind, name))));
  const sources = make("div", "sources", group("Private data", "private", (server) => server.private), group("Untrusted text", "untrusted", (server) => server.untrusted));
  const exits = group("Ways out", "exit", (server) => server.reach !== "none");
  return [
    make("section", "picture", sources, make("span", "arrow", "→"), make("div", "model", "The model"), make("span", "arrow", "→"), exits),
    ...triples.map((triple) => make("p", "warning", triple.text, " ", make("span", "quiet", triple.remedy))),
    make("section", "grid", ...servers.map((server) => serverCard(server, review))),
  ];
};

/** @type {(server: Server, review: (server: string) => unknown) => HTMLElement} */
const serverCard = (server, review) => {
  /** @type {(items: string[]) => string} */
  const list = (items) => (server.unconfined ? "everything" : items.join("\n") || "nothing");
  return make(
    "article",
    "",
    make("h2", "", server.name, server.held && chip("exit", "held"), server.unconfined && chip("exit", "unconfined")),
    make("p", "quiet", server.line),
    fields([["tools", `${server.reads} read, ${server.writes} write`], ["reads", list(server.read)], ["writes", list(server.write)], ["reaches", list(server.net)]]),
    make("p", "actions", button("Review", () => review(server.name))),
  );
};

/** @type {(server: string, done: () => unknown) => Promise<Node[]>} */
export const review = async (server, done) => {
  /** @type {{id: string, items: Item[]}} */
  const { id, items } = await ask("inspect", { server });
  if (items.length === 0) return [nothing(`${server} matches its pins`, "There is nothing to review.")];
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
  const cards = rows.toSorted((left, right) => right.item.flags.length - left.item.flags.length).map(({ item, approve, reads }) =>
    make(
      "article",
      item.flags.length ? "flagged" : "",
      make("h2", "", make("span", "quiet", `${item.label} `), item.name, item.class && chip("", item.class)),
      ...item.flags.map((flag) => make("p", "warning", flag.why, " ", make("mark", "", flag.quote))),
      ...item.notes.map((note) => make("p", "quiet", note)),
      fields(item.fields.map(({ path, pieces }) => [path, make("span", "", ...pieces.map(([tag, text]) => make(tag === "+" ? "ins" : tag === "-" ? "del" : "span", "", text)))])),
      make("p", "actions", make("label", "", approve, item.flags.length ? "Approve this exact text all the same" : "Approve"), item.reads !== null && make("label", "", reads, "It only reads: run it unasked")),
    ),
  );
  return [make("h1", "", `Review of ${server}`), ...cards, make("p", "actions", button("Pin what is ticked", pin, "main"))];
};

/** @type {() => Promise<Node[]>} */
export const log = async () => {
  const body = make("tbody", "");
  let latest = 0;
  const load = async () => {
    const turn = ++latest;
    /** @type {{time: string, event: Record<string, string>}[]} */
    const records = await ask("log", { server: server.value, tool: tool.value, verdict: verdict.value });
    const rows = records.map(({ time, event }) => {
      const cells = [new Date(time).toLocaleString(), chip(event.verdict, event.verdict), event.server, event.tool, `${event.reason} ${event.detail ?? ""}`];
      return make("tr", "", ...cells.map((cell) => make("td", "", cell)));
    });
    if (turn === latest) body.replaceChildren(...rows);
  };
  const oninput = () => attempt(load);
  const [server, tool] = ["Server", "Tool"].map((name) => make("input", { type: "search", placeholder: name, ariaLabel: name, oninput }));
  const verdicts = ["", "allow", "ask", "deny", "hold", "approved", "declined", "pinned", "notice"];
  const verdict = make("select", { ariaLabel: "Verdict", oninput }, ...verdicts.map((value) => make("option", { value }, value || "Any verdict")));
  await load();
  const head = make("tr", "", ...["Time", "Verdict", "Server", "Tool", "Why"].map((title) => make("th", "", title)));
  return [make("p", "actions", server, tool, verdict), make("table", "", make("thead", "", head), body)];
};
