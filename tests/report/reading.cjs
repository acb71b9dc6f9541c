// One browser for a file of tests, and the checks that every page must pass.

const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { after, before } = require("node:test");
const { assertIsChart } = require("./rendering.cjs");
const { isFirefox, launch, metaharness, open } = require("./support.cjs");

const MARKUP = `</script></title><!--<img class=injected src=x.png onerror=alert(1)>"'&amp;{{7*7}}`;

let browser;
before(async () => (browser = await launch()));
after(() => browser.close());

const PHONE = { width: 360, height: 740 };
const DESKTOP = { width: 1280, height: 900 };

/** Playwright cannot change the system's theme in an ordinary Firefox, so there the page's own switch is set. */
async function useTheme(page, colorScheme) {
  if (isFirefox) await page.evaluate((theme) => (document.documentElement.dataset.theme = theme), colorScheme);
  else await page.emulateMedia({ colorScheme });
}

const openPage = (file) => open(browser, file);

/** The page, or those of its tables, that are wider than their room. Only the grid and the lineage may be. */
function cutOff() {
  const parts = [document.documentElement, ...document.querySelectorAll(".table, .effects")];
  return parts.filter((part) => part.scrollWidth > part.clientWidth).map((part) => part.textContent.trim().slice(0, 80));
}

/** Writes a report, checks it at both widths and in both themes, and then lets `use` work on it. */
async function read(name, dir, source, use) {
  metaharness(dir, "report", source, "--out", "report.html", "--svg", "charts");
  const page = await openPage(path.join(dir, "report.html"));
  const backgrounds = new Set();
  for (const size of [PHONE, DESKTOP]) {
    const { width } = size;
    await page.setViewportSize(size);
    for (const colorScheme of ["dark", "light"]) {
      await useTheme(page, colorScheme);
      backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
      assert.deepEqual(await page.evaluate(cutOff), [], `at ${width} pixels, something scrolls sideways`);
      const picture = process.env.SCREENSHOTS && path.join(process.env.SCREENSHOTS, `${name}-${width}-${colorScheme}-${process.env.BROWSER_NAME}.png`);
      if (picture) await page.screenshot({ path: picture, fullPage: true });
    }
  }
  assert.equal(backgrounds.size, 2);
  await use(page);
  assert.equal(await page.locator(".injected").count(), 0);
  assert.deepEqual(page.problems, []);
  for (const chart of fs.readdirSync(path.join(dir, "charts"))) {
    await assertIsChart(page, fs.readFileSync(path.join(dir, "charts", chart), "utf8"));
  }
  await page.close();
}

async function assertSays(page, selector, text) {
  const found = (await page.locator(selector).allTextContents()).join("\n");
  assert.ok(found.includes(text), `no ${text} in ${selector}: ${found.slice(0, 500)}`);
}

/** A project whose score is the number in the file `n`, with one proposal for each script. */
function numberProject(scripts, task, config = {}) {
  const arms = scripts.map((script, at) => `c000${at + 1}) ${script};;`).join("\n");
  const command = `case $METAHARNESS_CANDIDATE_ID in\n${arms}\nesac`;
  const backend = { default_backend: "command", backends: { command: { command } }, default_budget: scripts.length };
  return {
    "metaharness.json": { objective: "Raise n.", ...backend, ...config },
    "tasks.json": [{ id: "number", type: "metric", command: "cat n", ...task }],
    "baseline/n": "10\n",
  };
}

/** The texts of the cells of each row that the selector finds. */
function rowsOf(page, selector) {
  const texts = (rows) => rows.map((row) => [...row.children].map((cell) => cell.textContent.replace(/\s+/g, " ").trim()));
  return page.locator(selector).evaluateAll(texts);
}

module.exports = { DESKTOP, MARKUP, PHONE, assertSays, numberProject, openPage, read, rowsOf, useTheme };
