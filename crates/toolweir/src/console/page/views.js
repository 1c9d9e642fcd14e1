// The servers and the audit log.

import { ask, attempt, button, chip, fields, make } from "./parts.js";

/**
 * @typedef {{name: string, line: string, held: boolean, unconfined: boolean, reads: number, writes: number, private: boolean,
 *   untrusted: boolean, reach: string, read: string[], write: string[], net: string[], packages: number | null}} Server
 * @typedef {{exit: string, text: string, remedy: string}} Triple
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

/** @type {(server: Server) => HTMLElement} */
export const grants = (server) => {
  /** @type {(items: string[]) => string} */
  const list = (items) => (server.unconfined ? "everything" : items.join("\n") || "nothing");
  const code = server.line + (server.packages ? `\n${server.packages} packages, locked by hash` : "");
  return fields([["runs", code], ["reads", list([...server.read, ...server.write])], ["writes", list(server.write)], ["reaches", list(server.net)]]);
};

/** @type {(server: Server, review: (server: string) => unknown) => HTMLElement} */
const serverCard = (server, review) =>
  make(
    "article",
    "",
    make("h2", "", server.name, server.held && chip("exit", "held"), server.unconfined && chip("exit", "unconfined")),
    make("p", "quiet", `Tools: ${server.reads} read, ${server.writes} write`),
    grants(server),
    make("p", "actions", button("Review", () => review(server.name))),
  );

/** @type {() => Promise<Node[]>} */
export const log = async () => {
  const body = make("tbody", "");
  let latest = 0;
  const load = async () => {
    const turn = ++latest;
    /** @type {{time: string, event: Record<string, string>}[]} */
    const records = await ask("log", { server: server.value, tool: tool.value, verdict: verdict.value });
    const rows = records.map(({ time, event }) => {
      const cells = [new Date(time).toLocaleString(), chip(event.verdict, event.verdict), event.server, event.tool, make("span", "", event.reason, " ", make("span", "quiet", event.detail))];
      return make("tr", "", ...cells.map((cell) => make("td", "", cell)));
    });
    if (turn === latest) body.replaceChildren(...rows);
  };
  const oninput = () => attempt(load);
  const [server, tool] = ["Server", "Tool"].map((name) => make("input", { type: "search", placeholder: name, ariaLabel: name, oninput }));
  const verdicts = ["", "allow", "ask", "deny", "retry", "failed", "hold", "approved", "declined", "pinned", "notice"];
  const verdict = make("select", { ariaLabel: "Verdict", oninput }, ...verdicts.map((value) => make("option", { value }, value || "Any verdict")));
  await load();
  const head = make("tr", "", ...["Time", "Verdict", "Server", "Tool", "Why"].map((title) => make("th", "", title)));
  return [make("p", "actions", server, tool, verdict), make("table", "", make("thead", "", head), body)];
};
