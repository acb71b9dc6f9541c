// The size of the report of 1,000 candidates, and the time that Chromium takes to show it. Fails above 20 MB or 2 s.
// Run with scripts/test-report.sh --bench.
//
// The run is the quick start's, with its candidates copied: each has real trials of 320 cases. Each also gets a diff and an
// agent's trace that are larger than its share of the page, so the page is as full as it can be.

const fs = require("node:fs");
const path = require("node:path");
const { launch, metaharness, open, quickStart } = require("../tests/report/support.cjs");

const CANDIDATES = 1000;
const MOST_MEGABYTES = 20;
const MOST_SECONDS = 2;
const OPENINGS = 5;
const idOf = (number) => `c${String(number).padStart(4, "0")}`;

function lengthen(run) {
  const file = (number, name) => path.join(run, "candidates", idOf(number), name);
  const manifests = [1, 2].map((number) => JSON.parse(fs.readFileSync(file(number, "manifest.json"))));
  const lines = Array.from({ length: 400 }, (_, line) => `+<rule id="${line}">Route it by its <b>subject</b>.</rule>\n`);
  // Each rule is an edit of its own, so every line of the diff has highlights.
  const edits = lines.map((line) => `${line.replace("+", "-").replace("subject", "sender")}${line} \n`);
  const event = { kind: "item", tool_name: "shell", command: "cat trials.jsonl", output: lines.slice(0, 20).join("") };
  let parent = 2;
  for (let number = 3; number <= CANDIDATES; number++) {
    for (const name of ["proposal", "evaluation"]) fs.mkdirSync(file(number, name), { recursive: true });
    fs.linkSync(file(1 + (number % 2), "evaluation/trials.jsonl"), file(number, "evaluation/trials.jsonl"));
    fs.writeFileSync(file(number, "proposal/workspace.diff"), `diff --git a/rules b/rules\n@@ -1,800 +1,800 @@\n${edits.join("")}`);
    fs.writeFileSync(file(number, "proposal/events.json"), JSON.stringify(Array(30).fill(event)));
    const isKept = number % 17 === 0;
    const manifest = {
      ...manifests[number % 2],
      candidate_id: idOf(number),
      parent_candidate_ids: [idOf(parent)],
      outcome: isKept ? "keep" : "discard",
      objective: 0.87 + Math.sqrt(parent) / 300 - (isKept ? 0 : ((number * 37) % 101) / 500),
      standard_error: 0.01,
      metrics: { tokens: 900 + parent + ((number * 53) % 400) },
      cost_usd: 0.3,
    };
    fs.writeFileSync(file(number, "manifest.json"), JSON.stringify(manifest));
    if (isKept) parent = number;
  }
}

async function main() {
  const dir = quickStart(2);
  lengthen(path.join(dir, "runs/router"));
  const start = performance.now();
  metaharness(dir, "report");
  const written = (performance.now() - start) / 1000;
  const file = path.join(dir, "report.html");
  const browser = await launch();
  const times = [];
  const work = [];
  for (let opening = 0; opening < OPENINGS; opening++) {
    let session;
    const page = await open(browser, file, async (blank) => {
      session = await blank.context().newCDPSession(blank);
      await session.send("Performance.enable", { timeDomain: "threadTicks" });
    });
    // From the start of the navigation until a frame has been drawn after the page's script.
    const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))));
    times.push((await page.evaluate(painted)) / 1000);
    work.push((await session.send("Performance.getMetrics")).metrics.find(({ name }) => name === "TaskDuration").value);
    await page.getByLabel("Filter the candidates").fill(idOf(500));
    await page.locator(".entry").click();
    await page.locator(".detail h3", { hasText: idOf(500) }).waitFor();
    const listed = await page.locator("#scores .wide [data-candidate]").count();
    if (listed !== CANDIDATES + 1 || page.problems.length) throw new Error(`${listed} candidates; ${page.problems}`);
    if (process.env.SCREENSHOTS && !opening) await page.screenshot({ path: path.join(process.env.SCREENSHOTS, "long.png"), fullPage: true });
    await page.close();
  }
  await browser.close();
  const megabytes = fs.statSync(file).size / 1e6;
  const [seconds, busy] = [times, work].map((values) => values.sort((a, b) => a - b)[OPENINGS >> 1]);
  console.log(`${CANDIDATES} candidates: written in ${written.toFixed(1)} s`);
  console.log(`size   ${megabytes.toFixed(1)} MB (limit ${MOST_MEGABYTES})`);
  console.log(`opens  ${seconds.toFixed(2)} s (limit ${MOST_SECONDS}), the median of ${times.map((time) => time.toFixed(2)).join(", ")}`);
  console.log(`of it  ${busy.toFixed(2)} s of processor time on the page's thread`);
  process.exitCode = megabytes < MOST_MEGABYTES && seconds < MOST_SECONDS ? 0 : 1;
}

main();
