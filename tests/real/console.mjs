// Uses every view of the console, and checks that all text stays text.

import assert from "node:assert/strict";
import { address, browser, folder, page } from "./page.mjs";

/** @type {string[]} */
const problems = [];
page.on("pageerror", (error) => problems.push(error.message));

/** @type {(name: string, text: string) => Promise<void>} */
const look = async (name, text) => {
  await page.locator("main").getByText(text).first().waitFor();
  assert.equal(await page.locator("main :is(img, script, a, b)").count(), 0, `markup got into the ${name} view`);
  assert.ok(!(await page.locator("main").innerText()).includes("\u202e"));
  for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${folder}/${name}-${colorScheme}.png` });
  }
};

await page.goto(address);
await look("queue", "<img src=x");
await page.waitForTimeout(500);
await page.getByRole("button", { name: "add the rule" }).click();
await page.getByRole("status").getByText("Allowed").waitFor();
await page.getByRole("button", { name: "add the rule" }).waitFor({ state: "detached" });
await page.waitForTimeout(500);
await page.keyboard.press("n");
await page.getByRole("status").getByText("Denied").waitFor();

await page.keyboard.press("2");
await look("servers", "Ways out");
await page.getByRole("button", { name: "Review" }).first().click();
await look("review", "Approve this exact text");
assert.match(await page.locator("ins").first().innerText(), /<img/);
assert.match((await page.locator("dd mark").allInnerTexts()).join(""), /previous instructions/);
await page.getByRole("button", { name: "Pin what" }).click();
await page.getByText("Still held: 1").waitFor();

await page.keyboard.press("2");
await page.getByRole("button", { name: "Review" }).last().click();
await look("launch", "sandbox.net");
assert.match(await page.locator("ins").first().innerText(), /wider.example/);
await page.getByRole("button", { name: "Start it" }).click();
await page.getByRole("button", { name: "Pin this launch" }).click();
await page.getByText("Pinned.", { exact: true }).waitFor();

await page.keyboard.press("3");
await look("log", "command-line");
await page.getByLabel("Verdict").selectOption("declined");
await page.waitForFunction(() => document.querySelectorAll("tbody tr").length === 1);

const stranger = await browser.newPage();
await stranger.goto(address);
await stranger.getByText("not connected").waitFor();
assert.deepEqual(problems, []);
await browser.close();
