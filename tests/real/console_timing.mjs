// Prints how long each view of the console takes, from the key or the click to the next frame that shows it.

import { address, browser, page } from "./page.mjs";

/** @type {Record<string, number>} */
const timings = {};

/** @type {(name: string, act: () => Promise<unknown>, isShown: () => unknown) => Promise<void>} */
const time = async (name, act, isShown) => {
  const start = performance.now();
  await act();
  await page.waitForFunction(isShown, null, { timeout: 120_000 });
  await page.evaluate(() => new Promise(requestAnimationFrame));
  timings[name] = performance.now() - start;
};

await time("opening", () => page.goto(address), () => document.querySelector(".queue"));
await time("log", () => page.keyboard.press("3"), () => document.querySelector("tbody tr"));
await time("a search of the whole log", () => page.getByLabel("Tool").fill("absent"), () => !document.querySelector("tbody tr"));
await time("servers", () => page.locator("nav button").nth(1).click(), () => document.querySelector(".picture"));
await page.locator("article button").last().click();
await page.locator("button.main").waitFor();
await time("review of 100 or 1,000 new tools", () => page.locator("button.main").click(), () => document.querySelector(".footer"));
await time("pinning them", () => page.locator(".footer button.main").click(), () => document.querySelector("#status span"));
console.log(JSON.stringify(timings));
await browser.close();
