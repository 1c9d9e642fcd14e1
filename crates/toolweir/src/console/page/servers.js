// The servers: what each can touch, what of it waits for a review, and which together could leak.

import { ask, attempt, button, chip, fields, make, nothing, warning } from "./parts.js";

/**
 * @typedef {"sandbox" | "container" | "remote" | "unconfined"} Confinement
 * @typedef {{confinement: Confinement, warnings: string[], rows: [string, string][],
 *   uncheckedCode: string | null}} Access
 * @typedef {{name: string, held: boolean, holds: string[], reads: string[], writes: string[], either: string[],
 *   access: Access, private: boolean, untrusted: boolean, exit: boolean}} Server
 * @typedef {{text: string, remedy: string, open: boolean}} Risk
 */

/** @type {(review: (server: string) => unknown) => Promise<Node[]>} */
export const servers = async (review) => {
  /** @type {{servers: Server[], risks: Risk[]}} */
  const { servers, risks } = await ask("servers");
  if (servers.length === 0)
    return [
      nothing(
        "There are no servers yet",
        "Run `toolweir init` to import your clients' servers, or `toolweir add` to add one.",
      ),
    ];
  /** @type {(title: string, kind: "private" | "untrusted" | "exit") => HTMLElement} */
  const group = (title, kind) =>
    make(
      "div",
      kind,
      make("h3", "", title),
      make("p", "chips", ...servers.filter((server) => server[kind]).map(({ name }) => chip(kind, name))),
    );
  const sources = make("div", "sources", group("Private data", "private"), group("Untrusted text", "untrusted"));
  const cards = servers.map((server) => serverCard(server, review));
  attempt(async () => {
    const changed = new Map(Object.entries(await ask("programs")));
    for (const [at, server] of servers.entries()) {
      if (changed.has(server.name))
        cards[at].replaceWith(
          serverCard({ ...server, held: true, holds: [changed.get(server.name), ...server.holds] }, review),
        );
    }
  });
  const openFirst = risks.toSorted((left, right) => Number(right.open) - Number(left.open));
  return [
    make(
      "section",
      "picture",
      sources,
      make("span", "arrow", "→"),
      make("div", "model", "The model"),
      make("span", "arrow", "→"),
      group("Ways out", "exit"),
    ),
    ...openFirst.map((risk) =>
      make("p", risk.open ? "warning grave" : "warning", risk.text, " ", make("span", "quiet", risk.remedy)),
    ),
    make("section", "grid", ...cards),
  ];
};

/** @type {(access: Access) => HTMLElement} */
export const confinement = ({ confinement }) => chip(confinement === "unconfined" ? "exit" : "quiet", confinement);

/** @type {(access: Access) => HTMLElement[]} */
export const grants = (access) => [...access.warnings.map((text) => warning(text, "grave")), fields(access.rows)];

/** @type {(server: Server, review: (server: string) => unknown) => HTMLElement} */
const serverCard = ({ name, held, holds, reads, writes, either, access }, review) =>
  make(
    "article",
    "",
    make(
      "h2",
      "",
      name,
      confinement(access),
      held ? chip("exit", "blocked") : holds.length > 0 && chip("hold", "needs review"),
    ),
    ...holds.map((text) => warning(text)),
    make(
      "details",
      "",
      make(
        "summary",
        "quiet",
        `Approved tools: ${reads.length} read, ${writes.length} write`,
        either.length > 0 && `, ${either.length} judged call by call`,
      ),
      fields([
        ["read", reads.join(", ") || "none"],
        ["write", writes.join(", ") || "none"],
      ]),
      either.length > 0 && fields([["read or write", either.join(", ")]]),
    ),
    ...grants(access),
    make(
      "p",
      "actions",
      button("Review", () => review(name)),
    ),
  );
