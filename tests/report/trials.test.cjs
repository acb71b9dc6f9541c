// Finding and reading a run's trials in a browser. Run with scripts/test-report.sh.

const assert = require("node:assert/strict");
const { execSync } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");
const { test } = require("node:test");
const { DESKTOP, MARKUP, PHONE, assertSays, read } = require("./reading.cjs");
const { folder, metaharness } = require("./support.cjs");

/** The edit fixes three cases and breaks `loud`, whose output is then empty. `tricky` passes, with both words in it. Each case runs twice. */
function answersRun() {
  const cases = ["one", "two", "three", "loud", "tricky"].map((id) => ({ id, input: id, expected: id === "tricky" ? "failed, broken" : "yes" }));
  const edit = "for id in one two three; do echo yes > $id; done; : > loud";
  const dir = folder({
    "metaharness.json": { objective: "Answer.", default_budget: 1 },
    "tasks.json": [{ id: "answers", type: "dataset", path: "cases.jsonl", case_id: "id", command: 'cat "$(cat)"' }],
    "cases.jsonl": cases.map((one) => `${JSON.stringify(one)}\n`).join(""),
    ...Object.fromEntries(cases.map(({ id, expected }, at) => [`baseline/${id}`, at < 3 ? "no" : expected])),
  });
  metaharness(dir, "optimize", "--run-name", "r", "--proposer-command", edit);
  return dir;
}

const focused = (page) => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);

function isFocusInView() {
  const { top, bottom } = document.activeElement.getBoundingClientRect();
  return top >= document.querySelector("nav").getBoundingClientRect().bottom && bottom <= innerHeight;
}

test("a trial has a link, the focus and the scroll follow it, and Back returns to its cell", async () => {
  await read("answers", answersRun(), "r", async (page) => {
    const start = page.url();
    for (const size of [PHONE, DESKTOP]) {
      await page.setViewportSize(size);
      assert.equal(await page.locator("button.cell.broken").textContent(), "↓");
      await page.locator("button.cell.broken").scrollIntoViewIfNeeded();
      await page.locator("button.cell.broken").focus();
      await page.keyboard.press("Enter");
      assert.equal(await page.evaluate(() => location.hash), "#candidate=c0001&case=answers/loud");
      assert.match(await focused(page), /answers\/loud/);
      await page.waitForFunction(isFocusInView);
      await page.evaluate(() => history.back());
      await page.waitForFunction(() => document.activeElement.matches(".cell.broken"));
      assert.equal(await page.evaluate(() => location.href), start);
      await page.waitForFunction(isFocusInView);
    }

    await page.setViewportSize(PHONE);
    await page.goto("about:blank");
    await page.goto(`${start}#candidate=c0000&case=answers/two&repeat=0`);
    await assertSays(page, ".detail h3", "c0000");
    assert.deepEqual(await page.locator("details[open] b").allTextContents(), ["answers/two"]);
    await page.waitForFunction(isFocusInView);

    await page.evaluate(() => (location.hash = "candidate=c0001&case=nothing"));
    await page.getByText("This page has no such trial of nothing.").waitFor();
    await page.evaluate((name) => (location.hash = new URLSearchParams({ candidate: name })), MARKUP);
    await page.getByText(`This page has no candidate ${MARKUP}.`).waitFor();
  });
});

test("trials are filtered by their status and not by their words, and an empty output says so", async () => {
  await read("answers", answersRun(), "r", async (page) => {
    await page.locator(".tabs").getByText("Trials").click();
    assert.deepEqual(await page.locator(".statuses button").allTextContents(), ["All 10", "Passed 8", "Failed 2", "Fixed 6", "Broken 2"]);
    const shown = () => page.locator(".pane summary b").allTextContents();
    for (const status of ["Failed", "Broken"]) {
      await page.locator(".statuses").getByText(status).click();
      assert.deepEqual(await shown(), ["answers/loud", "answers/loud"]);
    }
    await page.locator(".pane summary").first().click();
    assert.equal(await page.locator('dt:text-is("Output") + dd').textContent(), "(empty)");
    await page.locator(".statuses").getByText("Passed").click();
    await page.getByLabel("Filter the trials").fill("broken");
    assert.deepEqual(await shown(), ["answers/tricky", "answers/tricky"]);
  });
});

test("a solver's trial shows its transcript", async () => {
  const recording = fs.readFileSync(path.join(__dirname, "../fixtures/streams/claude-success.jsonl"), "utf8");
  const said = JSON.stringify(`All done. ${MARKUP}`);
  const dir = folder({
    "metaharness.json": { objective: "Solve.", baseline_dir: ".", allowed_write_paths: ["CLAUDE.md"], backends: { claude: { claude_binary: "./claude" } } },
    "tasks.json": [{ id: "greet", type: "agent", backend: "claude", prompt: "Greet.", commit: "HEAD", check: "true" }],
    "CLAUDE.md": "Be brief.\n",
    claude: `#!/bin/sh\n[ "$1" = --version ] && exec echo 1.0\ncat <<'END'\n${recording.replaceAll('"All done."', said)}END\n`,
  });
  execSync("chmod +x claude; git init -q; git add .; git -c user.name=t -c user.email=t@localhost commit -qm Start", { cwd: dir });
  metaharness(dir, "optimize", "--run-name", "r", "--budget", "0", "--repeats", "1");
  await read("solver", dir, "r", async (page) => {
    await page.locator("button.cell").click();
    await assertSays(page, ".transcript pre", "echo ran > ran.txt; cat hello.txt");
    await assertSays(page, ".transcript pre", `All done. ${MARKUP}`);
    assert.equal(await page.locator("details[open] pre", { hasText: "session_id" }).count(), 0, "the raw stream is only named");
  });
});
