// The list of questions. An answer must reach the card that the user was looking at, so cards keep their place on the
// screen when the queue changes, a card that has just moved takes no answer, and the keys act only on a card in view.

import { decision, gist, subject } from "./card.js";
import { ask, make, nothing, say } from "./parts.js";

/**
 * @typedef {import("./card.js").Question} Question
 * @typedef {object} Card
 * @property {Question} question
 * @property {HTMLElement} element
 * @property {HTMLElement} lower The part with the buttons.
 * @property {number} settledAt Until then it takes no answer.
 * @property {boolean} isAnswered By the user, on this page.
 */

/** How long a card that has just appeared or moved takes no answer. */
const SETTLING_MS = 400;

/** How long the keys rest after they have passed to another card without the user's doing. */
const HANDOVER_MS = 1000;

export class Queue {
  element = make("section", "queue");
  /** @type {Map<string, Card>} */
  #cards = new Map();
  /** The card that the keys act on. @type {Card | undefined} */
  #current;
  #keysRestUntil = 0;
  #review;

  /** @param {(server: string) => unknown} review Opens a server's review. */
  constructor(review) {
    this.#review = review;
  }

  /** Brings the cards in line with `questions`. The element must be on the page. @param {Question[]} questions */
  update(questions) {
    const before = new Map([...this.#cards.values()].map((card) => [card, placesOfButtons(card)]));
    const ids = new Set(questions.map(({ id }) => id));
    const [kept, gone] = [true, false].map((stays) =>
      [...before.keys()].filter((card) => ids.has(card.question.id) === stays),
    );
    const anchor =
      kept.find((card) => card.element.matches(":hover")) ??
      kept.find((card) => card === this.#current) ??
      kept.find(isPartlyInView);
    const anchorTop = anchor && topOfButtons(anchor);
    const answered = gone.find((card) => card.isAnswered);
    const successor = answered && kept.find((card) => card.element.offsetTop > answered.element.offsetTop);

    for (const card of gone) this.#remove(card);
    if (before.size === 0) this.element.replaceChildren();
    const previous = this.#current;
    const isNews = (/** @type {Question} */ question) =>
      urgency(question) > urgency(this.#cards.get(question.id)?.question);
    const isOutranked =
      previous &&
      !previous.element.contains(document.activeElement) &&
      questions.some((question) => isNews(question) && urgency(question) > urgency(previous.question));
    // New cards go to the end, where they move no other.
    for (const question of questions
      .filter(({ id }) => !this.#cards.has(id))
      .toSorted((left, right) => urgency(right) - urgency(left)))
      this.#add(question);
    for (const question of questions) this.#refresh(/** @type {Card} */ (this.#cards.get(question.id)), question);
    if (questions.length === 0)
      this.element.replaceChildren(
        nothing("Nothing is waiting for you", "When Toolweir needs your yes or no for a call, it shows up here."),
      );

    if (answered) (successor ?? kept.at(-1))?.element.scrollIntoView({ block: "nearest" });
    else if (anchor && anchorTop !== undefined) scrollBy(0, topOfButtons(anchor) - anchorTop);
    for (const card of this.#cards.values()) {
      if (placesOfButtons(card) !== before.get(card)) card.settledAt = performance.now() + SETTLING_MS;
    }
    this.#select(this.#pick(isOutranked ? undefined : answered ? this.#unlessOutranked(successor) : previous));
    if (this.#current !== previous)
      this.#keysRestUntil = performance.now() + (previous && !answered ? HANDOVER_MS : SETTLING_MS);
  }

  /** Notes that something outside the queue has moved its cards. */
  unsettle() {
    for (const card of this.#cards.values()) card.settledAt = performance.now() + SETTLING_MS;
  }

  /** Passes the keys to a card in view, after the user has scrolled. */
  followView() {
    this.#select(this.#pick(this.#current));
  }

  /** Answers the marked card. @param {import("./card.js").AnswerKey} key */
  press(key) {
    const card = this.#current;
    if (!card || !isInView(card)) {
      const next = this.#mostUrgent([...this.#cards.values()]);
      if (!next) return;
      next.element.scrollIntoView({ block: fits(next) ? "nearest" : "end" });
      this.#select(next);
      this.#keysRestUntil = performance.now() + HANDOVER_MS;
      say("Nothing was answered, since the next question was out of view. Here it is.");
      return;
    }
    const answer = card.question.answers.find((answer) => answer.key === key);
    if (!answer) say(`The key ${key} does not answer the marked card. Use one of its buttons.`);
    else if (performance.now() < this.#keysRestUntil) sayTooSoon();
    else return this.#give(card, answer);
  }

  /** @param {Question} question */
  #add(question) {
    const lower = make("div", "");
    const element = make("article", question.alarm ? "flagged alarm" : "", ...subject(question), lower);
    /** @type {Card} */
    const card = { question, element, lower, settledAt: 0, isAnswered: false };
    element.addEventListener("focusin", () => this.#select(card));
    this.#cards.set(question.id, card);
    this.element.append(element);
  }

  /** @param {Card} card */
  #remove(card) {
    card.element.remove();
    this.#cards.delete(card.question.id);
  }

  /** @type {(card: Card, question: Question) => void} */
  #refresh = (card, question) => {
    if (card.lower.hasChildNodes() && JSON.stringify(card.question) === JSON.stringify(question)) return;
    const focused = card.lower.contains(document.activeElement) && document.activeElement?.textContent;
    card.question = question;
    card.lower.replaceChildren(...decision(question, (answer) => this.#give(card, answer)));
    buttonsOf(card)
      .find((button) => button.textContent === focused)
      ?.focus({ preventScroll: true });
  };

  /** @type {(card: Card, answer: import("./card.js").Answer) => Promise<unknown>} */
  #give = async (card, { sends }) => {
    if (card.isAnswered) return;
    if (performance.now() < card.settledAt) return sayTooSoon();
    if (!sends) return this.#review(card.question.server);
    card.isAnswered = true;
    try {
      say(await ask("answer", { id: card.question.id, ...sends }), gist(card.question));
    } catch (error) {
      card.isAnswered = false;
      throw error;
    }
  };

  /** @param {Card | undefined} card */
  #select(card) {
    this.#current?.element.classList.remove("current");
    this.#current = card;
    card?.element.classList.add("current");
  }

  /**
   * `preferred` if it is in view, else the most urgent card that is. While a call waits, the keys do not pass to a
   * question that holds up nothing.
   * @param {Card | undefined} preferred
   */
  #pick(preferred) {
    if (preferred?.element.isConnected && isInView(preferred)) return preferred;
    const cards = [...this.#cards.values()];
    const isCallWaiting = cards.some((card) => card.question.waiting);
    return this.#mostUrgent(cards.filter((card) => (urgency(card.question) > 0 || !isCallWaiting) && isInView(card)));
  }

  /** `card`, unless another is more urgent. @param {Card | undefined} card */
  #unlessOutranked(card) {
    return card && [...this.#cards.values()].every((other) => urgency(other.question) <= urgency(card.question))
      ? card
      : undefined;
  }

  /** @param {Card[]} cards */
  #mostUrgent(cards) {
    return cards.toSorted((left, right) => urgency(right.question) - urgency(left.question)).at(0);
  }
}

/**
 * An alarm comes before the calls that it warns of, and a call that waits before one that does not.
 * @type {(question?: Question) => number}
 */
const urgency = (question) => (question?.alarm ? 2 : Number(question?.waiting === true));

const sayTooSoon = () => say("Nothing was answered, since the queue had just changed. Look again, and then answer.");

/** @type {(card: Card) => HTMLButtonElement[]} */
const buttonsOf = (card) => [...card.lower.querySelectorAll("button")];

/** @type {(card: Card) => number} */
const topOfButtons = (card) => buttonsOf(card)[0].getBoundingClientRect().top;

/** Differs whenever a spot on the screen has come to mean another answer. @type {(card: Card) => string} */
const placesOfButtons = (card) =>
  JSON.stringify([
    Math.round(topOfButtons(card)),
    buttonsOf(card).map((button) => button.offsetLeft),
    card.question.answers,
  ]);

/** @type {(card: Card) => boolean} */
const fits = (card) => card.element.offsetHeight <= innerHeight;

/** Whether the whole card shows, or the buttons of one that is too tall for that. @type {(card: Card) => boolean} */
const isInView = (card) => {
  const { top, bottom } = (fits(card) ? card.element : buttonsOf(card)[0]).getBoundingClientRect();
  return top >= -1 && bottom <= innerHeight + 1;
};

/** @type {(card: Card) => boolean} */
const isPartlyInView = (card) => {
  const { top, bottom } = card.element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
};
