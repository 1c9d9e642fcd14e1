// A server's review: first its launch, if that is new, and then what it offers.

import { ask, button, chip, fields, make, messageOf, nothing, say, warning } from "./parts.js";
import { confinement, grants } from "./servers.js";

/**
 * @typedef {{why: string, quote: string}} Flag
 * @typedef {[" " | "-" | "+", string]} Piece A stretch of text that is kept, removed or added.
 * @typedef {{path: string, pieces: Piece[]}} Field
 * @typedef {{reads: boolean, fixed: string | null, ifRead: string, ifWrite: string}} Effect
 * @typedef {{name: string, label: string, flags: Flag[], notes: string[], fields: Field[], effect: Effect | null,
 *   approved: boolean, approvable: boolean, declined: boolean, varies: boolean}} Item
 * @typedef {{digest: string, title: string, fields: Field[], notes: string[], flags: string[],
 *   unconfined: boolean, proposals: Proposal[]}} Launch
 * @typedef {{text: string, warning: string | null, writes: boolean, onlyAdvice: string | null}} Proposal
 * @typedef {{id: string, needs: Proposal[], failure: Failure | null}} Needs
 * @typedef {{launch?: string, id?: string, grants?: string[]}} Answers
 *   The digest of an approved launch or the id of what a start has shown, with an answer to each proposed grant.
 * @typedef {{summary: string, output: string, advice: string[]}} Failure
 * @typedef {{id?: string, items: Item[], failures: string[], notes: string[], isLaunchNew: boolean,
 *   packages: Field[], access: import("./servers.js").Access}} Lists
 * @typedef {{open: (answers: Answers) => unknown, leave: () => unknown}} Steps
 */

/** @type {(server: string, answers: Answers, steps: Steps) => Promise<Node[]>} */
export const review = async (name, answers, steps) => {
  /** @type {{launch: Launch} | Needs | {failure: Failure} | Lists} */
  const opened = await ask(answers.id ? "grant" : "inspect", { server: name, ...answers });
  const title = make("h1", "", `Review of ${name}`);
  const again = make(
    "p",
    "actions",
    button("Try again", () => steps.open({ launch: answers.launch })),
    button("Cancel", steps.leave),
  );
  if ("launch" in opened) return [title, launchCard(opened.launch, steps)];
  if ("needs" in opened) return [title, needsCard(opened, steps)];
  if ("failure" in opened) return [title, failureCard(opened.failure, again)];
  const problems = [
    ...opened.failures.map((text) => warning(text, "grave")),
    ...opened.notes.map((text) => warning(text)),
  ];
  if (opened.items.length > 0 || opened.isLaunchNew) return [title, ...problems, ...form(opened, steps)];
  if (opened.failures.length > 0) return [title, ...problems, again];
  const unpinned = opened.access.uncheckedCode ? [warning(opened.access.uncheckedCode)] : [];
  return [
    ...problems,
    ...unpinned,
    nothing(`${name} is unchanged since you approved it`, "There is nothing to review."),
  ];
};

/** @type {(lists: Lists, steps: Steps) => Node[]} */
const form = ({ id, items, failures, isLaunchNew, packages, access }, steps) => {
  const rows = items.map(itemRow);
  const pin = async () => {
    try {
      /** @type {number | null} */
      const left = await ask("pin", { id, answers: rows.map((row) => row.answer()) });
      const done = access.uncheckedCode ? "Its tools are approved, but not its code." : "Approved.";
      const outcome =
        left === null
          ? "Nothing was approved, since nothing was ticked. The server cannot be used yet."
          : left > 0
            ? `${done} Left unapproved: ${left}.`
            : done;
      say([outcome, ...failures].join(" "));
      await steps.leave();
    } catch (error) {
      footer.replaceChildren(
        warning(messageOf(error), "grave"),
        make(
          "p",
          "actions",
          button("Review it again", () => steps.open({}), "main"),
        ),
      );
    }
  };
  const hint =
    isLaunchNew &&
    items.length > 0 &&
    make("span", "quiet", "This also approves its command and its access, as shown at the top.");
  const footer = make(
    "div",
    "footer",
    make(
      "p",
      "actions",
      button(items.length > 0 ? "Approve what is ticked" : "Approve this command and access", pin, "main"),
      button("Cancel", steps.leave),
      hint,
    ),
  );
  const moved = packages.length > 0 ? [make("h3", "", "Its packages would change"), differences(packages, [])] : [];
  const cards = rows.toSorted((left, right) => right.oddness - left.oddness).map(({ card }) => card);
  return [
    make("article", "", make("h2", "", "What it can touch", confinement(access)), ...grants(access), ...moved),
    make("section", "items", ...cards),
    footer,
  ];
};

/** @param {Item} item */
const itemRow = (item) => {
  const { flags, effect } = item;
  const approve = make("input", { type: "checkbox", checked: item.approved, disabled: !item.approvable });
  const reads = make("input", { type: "checkbox", checked: effect?.reads === true, disabled: Boolean(effect?.fixed) });
  const keeps = make("input", { type: "checkbox" });
  const classText = () => (reads.checked ? effect?.ifRead : effect?.ifWrite) ?? "";
  const classChip = chip("", classText());
  reads.addEventListener("change", () => (classChip.textContent = classText()));
  const card = make(
    "article",
    flags.length > 0 ? "flagged" : "",
    make(
      "h2",
      "",
      make("span", "quiet", `${item.label} `),
      item.name,
      effect && classChip,
      item.declined && chip("declined", "left out before"),
    ),
    ...flags.map((flag) => make("p", "warning", flag.why, " ", make("q", "", flag.quote))),
    ...item.notes.map((note) => make("p", "quiet", note)),
    differences(item.fields, flags),
    make(
      "p",
      "actions",
      make("label", "", approve, flags.length > 0 ? "Approve this exact text all the same" : "Approve"),
      effect && make("label", effect.fixed ? "quiet" : "", reads, "It only reads: run it without asking me"),
      item.varies && make("label", "", keeps, "Its wording varies: do not block it for that"),
    ),
    effect?.fixed && make("p", "quiet", effect.fixed),
  );
  return {
    card,
    oddness: 10 * flags.length + item.notes.length,
    answer: () => ({ approve: approve.checked, reads: reads.checked, keeps: keeps.checked }),
  };
};

/** @type {(launch: Launch, steps: Steps) => HTMLElement} */
const launchCard = (launch, steps) => {
  const isDangerous = launch.flags.length > 0 || launch.unconfined;
  const proposed = proposalRows(launch.proposals);
  const start = button(
    isDangerous ? "Start it all the same" : "Start it, to see what it offers",
    () => steps.open({ launch: launch.digest, grants: proposed.answers() }),
    isDangerous ? "" : "main",
  );
  return make(
    "article",
    isDangerous ? "flagged" : "",
    make("h2", "", launch.title),
    ...launch.flags.map((text) => warning(text, "grave")),
    ...launch.notes.map((text) => warning(text)),
    differences(launch.fields, []),
    ...proposed.rows,
    make("p", "actions", start, button("Cancel", steps.leave, isDangerous ? "main" : "")),
  );
};

/** A box for each proposed grant. A risky one starts unticked. @param {Proposal[]} proposals */
const proposalRows = (proposals) => {
  const parts = proposals.map(({ text, warning: risk, writes, onlyAdvice }) => {
    const take = make("input", { type: "checkbox", checked: risk === null });
    const onlyRead = make("input", { type: "checkbox" });
    const boxes = make(
      "p",
      "actions",
      make("label", "", take, `Let it ${text}`),
      writes && make("label", "", onlyRead, "Only to read"),
    );
    return {
      rows: onlyAdvice ? [warning(onlyAdvice)] : [boxes, ...(risk ? [warning(risk, "grave")] : [])],
      answer: () => (take.checked ? (onlyRead.checked ? "read" : "yes") : "no"),
    };
  });
  return { rows: parts.flatMap(({ rows }) => rows), answers: () => parts.map(({ answer }) => answer()) };
};

/** @type {(needs: Needs, steps: Steps) => HTMLElement} */
const needsCard = ({ id, needs, failure }, steps) => {
  const proposed = proposalRows(needs);
  const goOn = button("Go on with what is ticked", () => steps.open({ id, grants: proposed.answers() }), "main");
  const rest = [...proposed.rows, make("p", "actions", goOn, button("Cancel", steps.leave))];
  if (failure) return failureCard(failure, ...rest);
  return make("article", "", make("h2", "", "It seems to need more than it has"), ...rest);
};

/** @type {(failure: Failure, ...rest: HTMLElement[]) => HTMLElement} */
const failureCard = ({ summary, output, advice }, ...rest) =>
  make(
    "article",
    "flagged",
    warning(summary, "grave"),
    output && fields([["its output", output]]),
    ...advice.map((text) => warning(text)),
    ...rest,
  );

/** @type {(changed: Field[], flags: Flag[]) => HTMLElement} */
const differences = (changed, flags) =>
  fields(changed.map(({ path, pieces }) => [path, make("span", "", ...marked(pieces, flags))]));

/**
 * A field's pieces, with the words that each finding quotes marked in the new text.
 * @type {(pieces: Piece[], flags: Flag[]) => Node[]}
 */
const marked = (pieces, flags) => {
  const whole = pieces.map(([tag, text]) => (tag === "-" ? "" : text)).join("");
  const patterns = flags
    .filter(({ quote }) => quote)
    .map(({ quote }) => quote.replace(/[^\w\s]/g, "\\$&").replace(/\s+/g, "\\s+"));
  const spans =
    patterns.length > 0
      ? [...whole.matchAll(new RegExp(patterns.join("|"), "g"))].map((found) => [
          found.index,
          found.index + found[0].length,
        ])
      : [];
  let offset = 0;
  return pieces.map(([tag, text]) => {
    if (tag === "-") return make("del", "", text);
    const cuts = [0, ...spans.flat().map((at) => Math.max(at - offset, 0)), Infinity];
    offset += text.length;
    const parts = cuts.slice(1).map((end, at) => text.slice(cuts[at], end));
    return make(
      tag === "+" ? "ins" : "span",
      "",
      ...parts.map((part, at) => (at % 2 === 1 && part ? make("mark", "", part) : part)),
    );
  });
};
