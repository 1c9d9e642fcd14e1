// Opens the console in a real browser. A script that imports this takes: BROWSER ADDRESS SCREENSHOT_FOLDER

import assert from "node:assert/strict";
import { once } from "node:events";
import { chromium } from "playwright-core";

const executablePath = process.argv[2];
export const [address, folder] = process.argv.slice(3);
export const browser = await chromium.launch({ executablePath, args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"] });
export const page = await browser.newPage({ viewport: { width: 1000, height: 720 } });

/** @type {string[]} */
const problems = [];
page.on("pageerror", (error) => problems.push(error.message));

/** Has the test that runs this script do something, and waits until it has. @param {string} words */
export async function need(words) {
  console.log(words);
  await once(process.stdin.resume(), "data");
  process.stdin.pause();
}

/** @param {string} name */
export const screenshot = (name) => page.screenshot({ path: `${folder}/${name}.png` });

/** Waits for the message that follows an action. @param {string} text */
export const told = (text) => page.getByRole("status").getByText(text).waitFor();

/** Waits until the cards take answers again after a change to the queue. */
export const settled = () => page.waitForTimeout(1100);

/** Ends the script, and fails it if the page threw an error. */
export async function finish() {
  assert.deepEqual(problems, []);
  await browser.close();
  process.stdin.destroy();
}
