// Reads and answers each kind of card, and then loses the console.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { address, finish, need, page, screenshot, settled, told } from "./page.mjs";

/** @param {string} hasText */
const card = (hasText) => page.locator("article", { hasText });

await page.setViewportSize({ width: 1000, height: 1000 });
await page.goto(address);
await card("late").getByText("has stopped waiting").waitFor();
assert.deepEqual(await card("late").locator("dd").allInnerTexts().then((texts) => texts.toSorted()), ['"true"', "late", "true"]);
assert.doesNotMatch(await card("may it use").innerText(), /once/i);

// The call that waits gets the keys, not the older questions.
await need("call");
await card("live").getByText("is waiting for your answer").waitFor();
await settled();
await screenshot("cards");
await page.keyboard.press("y");
await told("which: live");
assert.doesNotMatch(await page.getByRole("status").innerText(), /repeat/);

await settled();
await card("late").getByRole("button", { name: "Allow once" }).click();
await told("have the model repeat the call unchanged");
await settled();
await card("may it use").getByRole("button", { name: "Allow from now on" }).click();
await told("in every conversation");
await page.getByText("Nothing is waiting for you").waitFor();

await need("attack");
await card("looks like an attack").waitFor();
await settled();
await page.keyboard.press("y");
await told("does not answer");
await screenshot("alarm");

await need("end");
await page.locator("main").getByText("not connected").waitFor();
for (const key of ["2", "3", "1"]) {
  await page.keyboard.press(key);
  await page.locator("main").getByText("not connected").waitFor();
}
await screenshot("not-connected");
assert.equal(await page.locator("article").count(), 0);
assert.equal(await page.title(), "Toolweir: not connected");

// A new console on the same port does not know this page, until its address is pasted into the tab.
await need("restart");
await page.waitForResponse((response) => response.status() === 401);
await page.keyboard.press("1");
await page.locator("main").getByText("not connected").waitFor();
await page.goto(readFileSync("address", "utf8"));
await card("looks like an attack").waitFor();
await finish();
