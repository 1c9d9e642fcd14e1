// The questions that wait. The keys act on the first one.

import { ask, button, chip, fields, make, nothing, say } from "./parts.js";

/**
 * @typedef {object} Question
 * @property {string} id
 * @property {string} time
 * @property {string} kind
 * @property {string} server
 * @property {string} tool
 * @property {string} reason
 * @property {[string, string][]} arguments
 * @property {string} lasting
 * @property {string | null} rule
 * @property {string[]} private
 * @property {string[]} untrusted
 */

/** A key or a click that was meant for something else must not land on a question that has just moved here. */
const SETTLING_MS = 400;

let order = { ids: /** @type {string[]} */ ([]), since: /** @type {Record<string, number>} */ ({}) };

/** @type {(questions: Question[], review: (server: string) => unknown) => Node[]} */
export const queue = (questions, review) => {
  const ids = questions.map(({ id }) => id);
  const since = ids.map((id, at) => [id, order.ids[at] === id ? order.since[id] : performance.now()]);
  order = { ids, since: Object.fromEntries(since) };
  if (questions.length === 0) return [nothing("Nothing is waiting for you", "A call that needs your consent shows up here.")];
  return questions.map((question, position) => card(question, position === 0, review));
};

/** @type {(question: Question, isFirst: boolean, review: (server: string) => unknown) => HTMLElement} */
const card = (question, isFirst, review) => {
  /** @type {(how: object) => () => Promise<void>} */
  const answer = (how) => async () => {
    if (performance.now() - order.since[question.id] > SETTLING_MS) say(await ask("answer", { id: question.id, ...how }));
  };
  const [yes, no] = { finding: ["Dismiss for good", "It is an attack"], notice: ["Dismiss"], review: ["", "Dismiss"] }[question.kind] ?? ["Allow once", "Deny"];
  return make(
    "article",
    isFirst ? "first" : "",
    make("h2", "", make("span", "quiet", `${question.server} / `), question.tool || question.kind, make("time", "", new Date(question.time).toLocaleTimeString())),
    make("p", "reason", question.reason),
    fields(question.arguments),
    make("p", "chips", ...question.private.map((source) => chip("private", `private data from ${source}`)), ...question.untrusted.map((source) => chip("untrusted", `untrusted text from ${source}`))),
    make(
      "p",
      "actions",
      yes ? button(yes, answer({ allow: true }), "main", isFirst ? "y" : "") : button("Review", () => review(question.server), "main"),
      no && button(no, answer({ allow: false }), "", isFirst ? "n" : ""),
      question.lasting && button("Allow in this context", answer({ allow: true, remember: "context" }), "lesser"),
      question.lasting && button("Allow always", answer({ allow: true, remember: "always" }), "lesser"),
      question.rule && button("Allow, and add the rule", answer({ allow: true, rule: true }), "lesser"),
    ),
    question.lasting && make("p", "quiet", `To be remembered: ${question.lasting}.`),
    question.rule && make("p", "quiet", "You keep allowing this tool. The rule would allow it when ", make("code", "", question.rule)),
  );
};
