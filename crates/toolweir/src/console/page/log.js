// The audit log, and the check that it has not been tampered with.

import { Disconnected, ask, attempt, chip, make, messageOf, warning } from "./parts.js";

/**
 * @typedef {import("./parts.js").Verdict} Verdict
 * @typedef {{verdict: Verdict, server: string, tool: string, reason: string, detail?: string}} LogEvent
 * @typedef {{time: string, event: LogEvent}} LogRecord
 */

/** @type {(Verdict | "")[]} */
const VERDICTS = ["", "allow", "ask", "deny", "retry", "failed", "hold", "approved", "declined", "pinned", "notice"];
const MOST_CHAINS = 5;

/** @type {Promise<string> | undefined} */
let running;

/** Checks the hash chains, unless a check is running, and shows a failure above every view. Resolves to a sentence. */
export function checkLog() {
  running ??= verify().finally(() => (running = undefined));
  return running;
}

async function verify() {
  const banner = document.querySelector("#tampering");
  try {
    /** @type {string[]} */
    const chains = await ask("verify");
    const more =
      chains.length > MOST_CHAINS ? [`\`toolweir log --verify\` names ${chains.length - MOST_CHAINS} more.`] : [];
    const text = ["The audit log has been tampered with.", ...chains.slice(0, MOST_CHAINS), ...more].join("\n");
    banner?.replaceChildren(...(chains.length > 0 ? [warning(text, "grave")] : []));
    return chains.length > 0
      ? "These records may be forged, and others may be missing."
      : `No record had been changed or removed at ${new Date().toLocaleTimeString()}.`;
  } catch (error) {
    const text = `The audit log could not be checked: ${messageOf(error)}`;
    if (!(error instanceof Disconnected)) banner?.replaceChildren(warning(text, "grave"));
    return text;
  }
}

/** @type {() => Promise<Node[]>} */
export const log = async () => {
  const [body, extent, integrity] = [
    make("tbody", ""),
    make("span", ""),
    make("span", "", "Checking that no record was changed or removed…"),
  ];
  let latest = 0;
  const load = async () => {
    const turn = ++latest;
    /** @type {{records: LogRecord[], hasOlder: boolean}} */
    const { records, hasOlder } = await ask("log", { server: server.value, tool: tool.value, verdict: verdict.value });
    if (turn !== latest) return;
    body.replaceChildren(...records.map(row));
    const older = hasOlder ? `Only the newest ${records.length} matches are shown; \`toolweir log\` has them all.` : "";
    extent.textContent = records.length > 0 ? older : "No record matches. Upper and lower case must match too.";
  };
  const oninput = () => attempt(load);
  const [server, tool] = ["Server", "Tool"].map((name) =>
    make("input", { type: "search", placeholder: name, ariaLabel: name, oninput }),
  );
  const verdict = make(
    "select",
    { ariaLabel: "Verdict", oninput },
    ...VERDICTS.map((value) => make("option", { value }, value || "Any verdict")),
  );
  await load();
  checkLog().then((outcome) => (integrity.textContent = outcome));
  const head = make("tr", "", ...["Time", "Verdict", "Server", "Tool", "Why"].map((title) => make("th", "", title)));
  return [
    make("p", "actions", server, tool, verdict),
    make("p", "quiet", integrity, " ", extent),
    make("table", "", make("thead", "", head), body),
  ];
};

/** @type {(record: LogRecord) => HTMLElement} */
const row = ({ time, event }) => {
  const cells = [
    new Date(time).toLocaleString(),
    chip(event.verdict, event.verdict),
    event.server,
    event.tool,
    make("span", "", event.reason, " ", make("span", "quiet", event.detail)),
  ];
  return make("tr", "", ...cells.map((cell) => make("td", "", cell)));
};
