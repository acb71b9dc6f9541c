// What a report says of a verdict, of `verify` and of `prune`, in a browser. Run with scripts/test-report.sh.

const assert = require("node:assert/strict");
const fs = require("node:fs");
const { test } = require("node:test");
const { MARKUP, assertSays, numberProject, read, rowsOf } = require("./reading.cjs");
const { folder, metaharness } = require("./support.cjs");

const OLD = `## Tone ${MARKUP}\n\nBe kind.\n\n## Safety\n\nNever push.\n`;
const NEW = `## Tests\n\nRun the tests.\n\n${OLD}`;

/** `strict` needs the section on tests, and `easy` does not. A trial takes a token for each line, and has no price. */
function instructionsProject(baseline) {
  const tokens = `printf '{"metrics": {"tokens": %s}}' $(cat AGENTS.md | wc -l) >"$METAHARNESS_TRACE_FILE"`;
  const dataSet = (id, answer) => ({ id, type: "dataset", path: "cases.csv", command: `${tokens}; ${answer}` });
  return folder({
    "metaharness.json": { objective: "Pass.", allowed_write_paths: ["AGENTS.md"] },
    "tasks.json": [dataSet("strict", "grep -c 'Run the tests' AGENTS.md || true"), dataSet("easy", "echo 1")],
    "cases.csv": `input,expected\n${Array.from({ length: 12 }, (_, n) => `${n},1\n`).join("")}`,
    "baseline/AGENTS.md": baseline,
    "old/AGENTS.md": OLD,
    "new/AGENTS.md": NEW,
  });
}

const firstCells = async (page, section, count) => (await rowsOf(page, `${section} tbody tr`)).map((row) => row.slice(0, count));

test("a search shows its verdict on each data set and cost, under its doubts", async () => {
  const dir = instructionsProject(OLD);
  metaharness(dir, "optimize", "--run-name", "r", "--budget", "1", "--proposer-command", 'cp "$METAHARNESS_PROJECT_DIR/new/AGENTS.md" .');
  await read("claims", dir, "r", async (page) => {
    assert.deepEqual(await firstCells(page, "#data-sets", 5), [
      ["easy 12 cases", "◆ no clear difference", "1", "1", "0"],
      ["strict 12 cases", "▲ improved", "0", "1", "+1"],
    ]);
    const claims = await firstCells(page, "#claims", 5);
    assert.deepEqual(claims.find(([name]) => name === "tokens"), ["tokens", "▼ regressed", "7", "11", "+4 (+57%)"]);
    assert.ok(claims.some(([name]) => name === "seconds"));
    await assertSays(page, "main > #doubts:first-child", "no cost");
  });
});

test("verify names its two versions, and has no proposer and no lineage", async () => {
  const dir = instructionsProject(NEW);
  metaharness(dir, "verify", "--against", "old", "--run-name", "r");
  await read("verify", dir, "r", async (page) => {
    await assertSays(page, "#verdict h2", "Today's version is better than old");
    assert.deepEqual(await page.locator("#verdict dt").allTextContents(), ["old", "Today", "Difference"]);
    await assertSays(page, ".diff .added", "Run the tests.");
    await assertSays(page, ".pairs", "12 fixed, 0 broken");
    assert.equal(await page.locator("#lineage, #scores").count(), 0);
    assert.doesNotMatch(await page.locator("#candidates").textContent(), /propos|discard/i);
  });
});

test("ablate says that its figures are those of removing the file", async () => {
  const dir = instructionsProject(NEW);
  metaharness(dir, "ablate", "AGENTS.md", "--run-name", "r");
  await read("ablate", dir, "r", async (page) => {
    await assertSays(page, "#verdict .tag", "Removing the files: regressed");
    await assertSays(page, "#verdict", "So the files help, which ablate calls improved.");
    assert.deepEqual(await page.locator("#verdict dt").allTextContents(), ["With", "Without", "Difference"]);
    const [, strict] = await rowsOf(page, "#data-sets tbody tr");
    assert.match(strict[5], /^-1 to -0\.\d+$/);
  });
});

test("prune shows what each section adds", async () => {
  const dir = instructionsProject(NEW);
  metaharness(dir, "prune", "AGENTS.md", "--pin", "Safety", "--run-name", "r");
  await read("prune", dir, "r", async (page) => {
    const [tests, tone, safety] = await firstCells(page, "#parts", 3);
    assert.deepEqual([tests[1], tone[1], safety[1]], ["▲ helps: kept", "◆ no effect shown: left out", "◆ pinned: kept"]);
    assert.match(tests.join(), /^1\. Tests line 1,.*,\+0\.5 /);
    assert.equal(safety[2], "not measured");
    await assertSays(page, "#parts", '"No effect shown" is not "useless"');
    await assertSays(page, ".diff .removed", "Be kind.");
  });
});

test("each candidate names its proposer", async () => {
  const project = numberProject(["echo 11 > n"]);
  project["metaharness.json"].backends.claude = { claude_binary: "./claude" };
  const result = '{"type": "result", "subtype": "success", "result": "Raised n.", "total_cost_usd": 0.5}';
  const dir = folder({ ...project, claude: `#!/bin/sh\n[ "$1" = --version ] && exec echo 1.0\necho 12 > n\necho '${result}'\n` });
  fs.chmodSync(`${dir}/claude`, 0o755);
  metaharness(dir, "optimize", "--run-name", "r", "--backend", "command,claude", "--budget", "2");
  await read("proposers", dir, "r", async (page) => {
    for (const [id, proposer] of [["c0001", "command"], ["c0002", "claude"]]) {
      await page.locator(".entry", { hasText: `${proposer}:` }).click();
      await assertSays(page, ".detail h3", id);
      assert.equal(await page.locator('dt:text-is("Proposer") + dd').textContent(), proposer);
    }
  });
});
