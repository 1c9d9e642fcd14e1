// Reads the log before and after a record is forged.

import assert from "node:assert/strict";
import { address, finish, need, page, screenshot } from "./page.mjs";

const alarm = page.getByRole("alert").getByText(/tampered with[^]*line \d+ of \S+\.jsonl/);

await page.goto(address);
await page.getByText("has stopped waiting").waitFor();
await page.keyboard.press("3");
await page.getByText("No record had been changed").waitFor();
assert.equal(await alarm.count(), 0);

await need("forgery");
await page.keyboard.press("3");
await alarm.waitFor();
await page.getByText("may be forged").waitFor();
await screenshot("log-tampered");

await page.reload();
await alarm.waitFor();
await page.keyboard.press("2");
await page.getByText("Ways out").waitFor();
assert.ok(await alarm.isVisible());
await page.setViewportSize({ width: 1000, height: 2000 });
await screenshot("servers-of-each-kind");
await finish();
