// Reviews a server with a profile while another's review is still starting.

import assert from "node:assert/strict";
import { address, finish, page, screenshot, told } from "./page.mjs";

/** @param {string} name */
const card = (name) => page.locator("article", { has: page.locator("h2", { hasText: name }) });
/** @param {string} name */
const review = async (name) => {
  await page.keyboard.press("2");
  await card(name).getByRole("button", { name: "Review" }).click();
};

await page.goto(address);
await page.getByText("Nothing is waiting").waitFor();
const slowAnswer = page.waitForResponse((response) => response.request().postData()?.includes('"slow"') === true);
await review("slow");
await review("files");
await page.getByText("This server is new").waitFor();
await (await slowAnswer).finished();
await page.evaluate(() => new Promise(requestAnimationFrame));
assert.equal(await page.locator("h1").innerText(), "Review of files");

await page.getByRole("button", { name: "Start it" }).click();
for (const name of ["read_text_file", "create_directory"]) {
  assert.ok(await card(name).getByLabel("It only reads").isDisabled());
  await card(name).getByText("profile decides").waitFor();
}
await card("get_time").getByLabel("It only reads").uncheck();
await card("get_time").getByText("write, reaches").waitFor();
await card("get_date").getByLabel("Approve").uncheck();
await screenshot("review-boxes");
await page.getByRole("button", { name: "Approve what" }).dblclick();
await told("Approved. Left unapproved: 1.");
await page.getByText("Nothing is waiting").waitFor();

await review("files");
await card("get_date").getByText("left out before").waitFor();
assert.ok(!(await card("get_date").getByLabel("Approve").isChecked()));
await page.getByRole("button", { name: "Cancel" }).click();
await page.getByText("Nothing is waiting").waitFor();
await finish();
