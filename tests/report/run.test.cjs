// The report of a run, as a reader meets it in a browser. Run with scripts/test-report.sh.

const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const path = require("node:path");
const { test } = require("node:test");
const { setTimeout: sleep } = require("node:timers/promises");
const { MARKUP, assertSays, numberProject, openPage, read, useTheme } = require("./reading.cjs");
const { assertIsChart } = require("./rendering.cjs");
const { folder, metaharness, quickStart, savedChart } = require("./support.cjs");

test("the quick start: the verdict comes first, and a cell of the grid leads to its trial", async () => {
  const dir = quickStart(2);
  const ledger = JSON.parse(metaharness(dir, "ledger", "--json"));
  await read("router", dir, "router", async (page) => {
    await assertSays(page, "main > :first-child h2", "c0002 is better than the baseline on the held-out test tasks.");
    assert.equal(await page.locator("#scores .wide [data-candidate]").count(), 3);
    await assertSays(page, "#scores .wide", "95% interval");
    const grid = await page.evaluate(() => JSON.parse(document.getElementById("data").textContent).grids[0]);
    const counts = grid.columns.map(({ cells }) => ["+", "-"].map((sign) => cells.split(sign).length - 1));
    assert.deepEqual(counts, ledger.map((row) => [row.fixed_count, row.broken_count]));

    await assertSays(page, ".idea", ledger[2].hypothesis);
    await assertSays(page, ".diff .file", "rules.json");
    assert.match(await page.locator(".diff .added").first().textContent(), /^\+/);
    await page.getByRole("button", { name: "Since the baseline" }).click();
    await assertSays(page, ".diff .file", "rules.json");
    await page.getByLabel("Next cases").click();
    await page.locator("button.cell.fixed").first().click();
    await assertSays(page, "details[open] b", grid.cases[16]);
    await assertSays(page, "details[open]", "Expected");
    await page.locator('#lineage [data-candidate="c0000"]').click();
    await assertSays(page, ".detail h3", "c0000");

    await page.getByRole("button", { name: "Dark theme" }).click();
    assert.equal(await page.evaluate(() => getComputedStyle(document.documentElement).colorScheme), "dark");
    const saved = await savedChart(page.locator("#scores .export"), "scores.svg");
    assert.ok((await assertIsChart(page, saved, "dark")) > 500, "the line has its colour");
    assert.ok((await assertIsChart(page, fs.readFileSync(path.join(dir, "charts/scores.svg"), "utf8"))) > 500);
  });
});

test("markup stays text everywhere in a run, and outcomes differ in shape", async () => {
  const say = (file) => `cat "$METAHARNESS_PROJECT_DIR/${file}"`;
  const edit = (n) => `echo ${n} > n; ${say("markup")} | tee '<b class=injected>${n}'; ${say("summary")}`;
  const scripts = [edit(12), edit(11), "exit 1", "true", "touch secret", edit(15)];
  const config = { objective: MARKUP, allowed_write_paths: ["n", "<b*"] };
  const score = `sed "s/SCORE/$(cat n)/g" "$METAHARNESS_PROJECT_DIR/score"`;
  const dir = folder({
    ...numberProject(scripts, { id: "<b class=injected>", command: score }, config),
    markup: `${MARKUP}\n`,
    summary: { summary: MARKUP, cost_usd: 0.25, input_tokens: 12000, output_tokens: 800 },
    score: `{"score": SCORE, "metrics": {"tokens": SCORE00, ${JSON.stringify(MARKUP)}: 1}, "feedback": ${JSON.stringify(MARKUP)}}`,
  });
  metaharness(dir, "optimize", "--run-name", "markup");
  const event = { kind: "item", tool_name: MARKUP, text: MARKUP, command: MARKUP, output: MARKUP, file_changes: [MARKUP] };
  fs.writeFileSync(path.join(dir, "runs/markup/candidates/c0006/proposal/events.json"), JSON.stringify([event]));
  await read("markup", dir, "runs/markup", async (page) => {
    for (const selector of [".objective", ".idea", ".diff .added", "#metrics"]) await assertSays(page, selector, MARKUP);
    for (const tab of ["Trials", "Proposer"]) {
      await page.locator(".tabs").getByText(tab).click();
      await page.locator("summary", { hasText: "injected" }).first().click();
      await page.locator("details[open] pre").first().waitFor();
      await assertSays(page, "details[open] pre", MARKUP);
    }
    await page.getByLabel("Filter the candidates").fill("crash");
    await page.locator(".entry").click();
    await assertSays(page, ".detail", "The proposer failed");
    await assertSays(page, "#spend", "$0.75");
    const marks = await page.locator("#scores .wide [data-candidate] path").evaluateAll((paths) =>
      paths.map((mark) => `${mark.getAttribute("d")} ${mark.classList[0]}`));
    assert.equal(new Set(marks).size, 6);
  });
});

test("a trial shows its pictures, and its texts as text", async () => {
  const gif = "R0lGODlhAQABAIAAAP///wAAACwAAAAAAQABAAACAkQBADs=";
  const leave = `cp "$METAHARNESS_PROJECT_DIR/markup" '<b class=injected>.html'; echo ${gif} | base64 -d > dot.gif; ln -s dot.gif link`;
  const task = { command: `cat n; cd "$METAHARNESS_ARTIFACTS"; ${leave}` };
  const dir = folder({ ...numberProject(["echo 11 > n"], task), markup: MARKUP });
  metaharness(dir, "optimize", "--run-name", "files");
  await read("files", dir, "runs/files", async (page) => {
    await page.locator(".tabs").getByText("Trials").click();
    await page.locator(".pane summary").first().click();
    const picture = page.locator(".artifact img");
    assert.equal(await picture.evaluate((image) => image.decode().then(() => image.naturalWidth)), 1);
    await assertSays(page, ".artifact code", ".artifacts/<b class=injected>.html");
    await assertSays(page, ".artifact pre", MARKUP);
    await assertSays(page, "details[open]", "Not kept: link is a link");
  });
});

test("the changed words of a diff stand out in both themes, and markup among them stays text", async () => {
  const before = "Run the tests before you commit, and\nsay what you ran. 请先运行测试。\n\nShow it to the user as plain text, whatever it holds:\n";
  const after = `Run the linters before you\ncommit, and say what you ran. 请再运行测试。\n\nShow it to the user as plain text, whatever it holds: ${MARKUP}\n`;
  const edit = `echo 11 > n; cp "$METAHARNESS_PROJECT_DIR/after" notes`;
  const dir = folder({ ...numberProject([edit]), "baseline/notes": before, after });
  metaharness(dir, "optimize", "--run-name", "words");
  await read("words", dir, "runs/words", async (page) => {
    assert.deepEqual(await page.locator(".diff .removed mark").allTextContents(), ["tests", "先"]);
    assert.deepEqual(await page.locator(".diff .added mark").allTextContents(), ["linters", "再", MARKUP]);
    await assertSays(page, ".diff .added", "+Run the linters before you\n+commit, and say what you ran. 请再运行测试。");
    const backgrounds = (mark) => [mark, mark.parentElement].map((node) => getComputedStyle(node).backgroundColor);
    for (const colorScheme of ["dark", "light"]) {
      await useTheme(page, colorScheme);
      for (const mark of await page.locator(".diff mark").all()) assert.notEqual(...(await mark.evaluate(backgrounds)));
    }
  });
});

test("an open page follows a watched run to its verdict", { timeout: 120_000 }, async (t) => {
  const dir = folder(numberProject([`until [ -e "$METAHARNESS_PROJECT_DIR/go" ]; do sleep 0.1; done; echo 11 > n`], {}, { sandbox: "off" }));
  const start = async (args, file) => {
    const child = spawn(process.env.METAHARNESS, args, { cwd: dir, stdio: "ignore" });
    t.after(() => child.kill());
    while (!fs.existsSync(path.join(dir, file))) await sleep(50, null, { signal: t.signal });
    return child;
  };
  await start(["optimize", "--run-name", "live"], "runs/live/candidates/c0000/manifest.json");
  const watcher = await start(["report", "live", "--watch"], "report.html");
  const page = await openPage(path.join(dir, "report.html"));
  await assertSays(page, "#verdict", "still going");
  fs.writeFileSync(path.join(dir, "go"), "");
  assert.deepEqual(await once(watcher, "exit"), [0, null]);
  await page.getByText("c0001 is better than the baseline").waitFor();
  assert.equal(await page.locator("#live").count(), 0);
  assert.deepEqual(page.problems, []);
});
