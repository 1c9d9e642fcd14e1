// One question's card. All its words and buttons come from the console, so it is true to any kind of question.

import { button, chip, fields, make } from "./parts.js";

/**
 * @typedef {"y" | "n"} AnswerKey
 * @typedef {{label: string, style: import("./parts.js").ButtonStyle, key: AnswerKey | "", sends: object | null}} Answer
 *
 * @typedef {object} Question
 * @property {string} id
 * @property {string} time
 * @property {string} server
 * @property {string} title
 * @property {string} reason
 * @property {[string, string][]} arguments
 * @property {string | null} caller
 * @property {boolean} waiting Whether a call is held up by it right now.
 * @property {string | null} status
 * @property {boolean} alarm
 * @property {Answer[]} answers
 * @property {string} lasting
 * @property {{words: string, when: string} | null} rule
 * @property {string[]} private
 * @property {string[]} untrusted
 */

/** A longer value scrolls in a box of its own, so that it cannot push a recipient out of sight. */
const SHORT = { lines: 8, characters: 600 };

/** @type {(text: string) => Node | string} */
const value = (text) => {
  const lines = text.split("\n").length;
  if (lines <= SHORT.lines && text.length <= SHORT.characters) return text;
  const inLines = lines > 1 ? ` in ${lines.toLocaleString()} lines` : "";
  const size = `${text.length.toLocaleString()} characters${inLines}. Scroll in the box to read them all.`;
  return make("div", "", make("div", { className: "long", tabIndex: 0 }, text), make("small", "ask", size));
};

/**
 * The part of a card that never changes, so that a reader keeps their place in it.
 * @type {(question: Question) => HTMLElement[]}
 */
export const subject = (question) => [
  make(
    "h2",
    "",
    make("span", "quiet", `${question.server} / `),
    question.title,
    make("time", "", new Date(question.time).toLocaleTimeString()),
  ),
  make("p", "reason", question.reason),
  fields(question.arguments.map(([name, text]) => [name, value(text)])),
];

/**
 * The part of a card that is drawn again when its call or its conversation changes.
 * @type {(question: Question, give: (answer: Answer) => unknown) => HTMLElement[]}
 */
export const decision = (question, give) => [
  make(
    "p",
    "chips",
    question.caller && chip("quiet", question.caller),
    ...question.private.map((source) => chip("private", `private data from ${source}`)),
    ...question.untrusted.map((source) => chip("untrusted", `untrusted text from ${source}`)),
  ),
  make("p", question.waiting ? "call allow" : "call ask", question.status),
  make("p", "quiet", question.lasting && `If you allow it for longer than this call: ${question.lasting}.`),
  make(
    "p",
    "offer",
    question.rule &&
      `You keep allowing this. With the rule, ${question.rule.words} That holds for every client and token.`,
    question.rule && make("code", "quiet", question.rule.when),
  ),
  make(
    "p",
    "actions",
    ...question.answers.map((answer) => button(answer.label, () => give(answer), answer.style, answer.key)),
  ),
];

/** A line that tells this question from its like. @type {(question: Question) => string} */
export const gist = (question) => {
  const shortestFirst = question.arguments.toSorted((left, right) => left[1].length - right[1].length);
  return shortestFirst
    .slice(0, 4)
    .map(([name, text]) => `${name}: ${text.length > 80 ? `${text.slice(0, 80)}…` : text}`)
    .join(", ");
};
