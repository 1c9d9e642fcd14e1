// Opens the console in a real browser. A script that imports this takes: BROWSER ADDRESS SCREENSHOT_FOLDER

import { chromium } from "playwright-core";

const executablePath = process.argv[2];
export const [address, folder] = process.argv.slice(3);
export const browser = await chromium.launch({ executablePath, args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"] });
export const page = await browser.newPage({ viewport: { width: 1000, height: 720 } });
