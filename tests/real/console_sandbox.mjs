// Approves a server whose code cannot be pinned, and answers the questions that its sandbox raises.

import assert from "node:assert/strict";
import { address, finish, need, page, screenshot, settled, told } from "./page.mjs";

const review = async () => {
  await page.keyboard.press("2");
  await page.getByRole("button", { name: "Review" }).click();
};

/**
 * Checks the words and the buttons of the card that has `title`, and presses one.
 * @type {(title: string, words: RegExp, yes: string, pressed: string) => Promise<void>}
 */
const answer = async (title, words, yes, pressed) => {
  const card = page.locator("article", { hasText: title });
  await card.waitFor();
  await settled();
  assert.match(await card.innerText(), words);
  assert.equal(await card.getByRole("button", { name: yes }).count(), 1);
  assert.equal(await card.getByRole("button").count(), 2);
  await screenshot(`sandbox-${pressed}`);
  await card.getByRole("button", { name: pressed }).click();
};

await page.goto(address);
await page.getByText("Nothing is waiting").waitFor();
await review();
await page.getByRole("button", { name: "Start it" }).click();
await page.getByRole("button", { name: "Approve what" }).click();
await told("but not its code");
assert.doesNotMatch(await page.getByRole("status").innerText(), /Approved/);
await page.getByText("Nothing is waiting").waitFor();
await review();
await page.getByText("unchanged since").waitFor();
await page.locator("main").getByText("cannot check its code").waitFor();
await page.keyboard.press("1");

await need("write .envrc");
await answer(".envrc", /for this call only.*is waiting for your answer/s, "Allow once", "Allow once");
await told("Allowed, once");
await need("result 7");
await need("write .mcp.json");
await answer(".mcp.json", /may be half done/, "Allow once", "Deny");
await told("Denied");
await need("result did not let this call change");

await need("fetch it");
await answer("may it reach localhost", /every client and token/, "Allow from now on", "Allow from now on");
await told("whoever calls it");
await need("result hello");
await finish();
