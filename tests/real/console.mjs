// Uses every view of the console, and checks that all text stays text.

import assert from "node:assert/strict";
import { address, browser, finish, page, screenshot, settled, told } from "./page.mjs";

/** @type {(name: string, text: string) => Promise<void>} */
const look = async (name, text) => {
  await page.locator("main").getByText(text).first().waitFor();
  assert.equal(await page.locator("main :is(img, script, a, b)").count(), 0, `markup got into the ${name} view`);
  assert.ok(!(await page.locator("main").innerText()).includes("\u202e"));
  for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
    await page.emulateMedia({ colorScheme });
    await screenshot(`${name}-${colorScheme}`);
  }
};

await page.goto(address);
await look("queue", "<img src=x");
await settled();
await page.getByRole("button", { name: "add the rule" }).click();
await told("The rule was added");
await page.getByRole("button", { name: "add the rule" }).waitFor({ state: "detached" });
await settled();
await page.keyboard.press("n");
await told("Denied");

await page.keyboard.press("2");
await look("servers", "Ways out");
await page.getByRole("button", { name: "Review" }).first().click();
await look("review", "Approve this exact text");
assert.match(await page.locator("ins").first().innerText(), /<img/);
assert.match((await page.locator("dd mark").allInnerTexts()).join(""), /previous instructions/);
await page.getByRole("button", { name: "Approve what" }).click();
await page.getByText("Left unapproved: 1").waitFor();

await page.keyboard.press("2");
await page.getByRole("button", { name: "Review" }).last().click();
await look("launch", "sandbox.net");
assert.match(await page.locator("ins").first().innerText(), /wider.example/);
await page.getByRole("button", { name: "Start it" }).click();
await page.getByRole("button", { name: "Approve this command" }).click();
await page.getByText("Approved.", { exact: true }).waitFor();

await page.keyboard.press("3");
await look("log", "command-line");
await page.getByLabel("Verdict").selectOption("declined");
await page.waitForFunction(() => document.querySelectorAll("tbody tr").length === 2);

const stranger = await browser.newPage();
await stranger.goto(address);
await stranger.locator("main").getByText("not connected").waitFor();
await finish();
