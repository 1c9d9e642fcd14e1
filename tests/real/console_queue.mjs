// Answers a long queue while it changes. The test checks which calls reached the server.

import assert from "node:assert/strict";
import { address, finish, need, page, screenshot, settled, told } from "./page.mjs";

/** @param {number} number */
const card = (number) => page.locator("article", { hasText: `number-${number}-` });
/** @param {number} number */
const allow = (number) => card(number).getByRole("button", { name: "Allow once" });
/** @type {(number: number, block: ScrollLogicalPosition) => Promise<void>} */
const scrollTo = (number, block) => card(number).evaluate((element, block) => element.scrollIntoView({ block }), block);
/** @param {number} number */
const isCurrent = (number) => card(number).and(page.locator(".current")).waitFor();

await page.goto(address);
await scrollTo(3, "start");
const big = await card(3).boundingBox();
assert.ok(big && big.height < 720, "a long argument leaves the recipient and the buttons in view");
await screenshot("queue-long");

// Questions come and go, above and below, while the mouse rests on a button.
await scrollTo(11, "center");
await allow(11).hover();
const aimed = await allow(11).boundingBox();
await card(11).locator(".long").evaluate((element) => element.scrollTo(0, 100));
await need("call 15");
await need("cancel 2");
await card(15).waitFor();
await card(2).waitFor({ state: "detached" });
const now = await allow(11).boundingBox();
assert.ok(aimed && now && Math.abs(now.y - aimed.y) < 1, "the button stays under the mouse");
assert.equal(await card(11).locator(".long").evaluate((element) => element.scrollTop), 100);
await settled();
await page.mouse.dblclick(aimed.x + 10, aimed.y + 10, { delay: 150 });
await told("number-11-");
await card(11).waitFor({ state: "detached" });
await page.mouse.move(0, 0);

// The keys follow the view, and then the next card.
await scrollTo(6, "start");
await isCurrent(6);
await settled();
await page.keyboard.press("n");
await told("Denied");
await isCurrent(7);
await settled();
await screenshot("queue-next");
await page.keyboard.press("y");
await told("number-7-");
await card(7).waitFor({ state: "detached" });

// They follow the focus.
await allow(9).focus();
await scrollTo(9, "center");
await isCurrent(9);
await settled();
await page.keyboard.press("y");
await told("number-9-");
await isCurrent(10);

// A key that was meant for a question which has just left answers no other. It is pressed in the frame after the change.
await settled();
await page.evaluate(() => {
  const press = () => document.dispatchEvent(new KeyboardEvent("keydown", { key: "y" }));
  new MutationObserver(press).observe(/** @type {Element} */ (document.querySelector(".queue")), { childList: true });
});
await need("cancel 10");
await told("Nothing was answered");

// With no card wholly in view, a key only shows one.
await page.reload();
await scrollTo(4, "start");
await page.evaluate(() => scrollBy(0, 150));
await page.setViewportSize({ width: 1000, height: 500 });
await page.locator("article.current").waitFor({ state: "detached" });
await settled();
await page.keyboard.press("y");
await told("out of view");
await isCurrent(1);
await finish();
