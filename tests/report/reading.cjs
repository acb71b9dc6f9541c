// One browser for a file of tests, and the checks that every page must pass.

const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { after, before } = require("node:test");
const { launch, metaharness, open } = require("./support.cjs");

const MARKUP = `</script></title><!--<img class=injected src=x.png onerror=alert(1)>"'&amp;{{7*7}}`;

let browser;
before(async () => (browser = await launch()));
after(() => browser.close());

const openPage = (file) => open(browser, file);

/** Writes a report, checks it at both widths and in both themes, and then lets `use` work on it. */
async function read(name, dir, source, use) {
  metaharness(dir, "report", source, "--out", "report.html", "--svg", "charts");
  const page = await openPage(path.join(dir, "report.html"));
  const backgrounds = new Set();
  for (const width of [360, 1200]) {
    await page.setViewportSize({ width, height: 900 });
    for (const colorScheme of ["dark", "light"]) {
      await page.emulateMedia({ colorScheme });
      backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width, "it scrolls sideways");
      const picture = process.env.SCREENSHOTS && path.join(process.env.SCREENSHOTS, `${name}-${width}-${colorScheme}.png`);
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

async function assertIsChart(page, svg) {
  assert.doesNotMatch(svg, /NaN|<img/);
  const parse = (text) => new DOMParser().parseFromString(text, "image/svg+xml").querySelector("parsererror, style").tagName;
  assert.equal(await page.evaluate(parse, svg), "style");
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

module.exports = { MARKUP, assertIsChart, assertSays, numberProject, openPage, read };
