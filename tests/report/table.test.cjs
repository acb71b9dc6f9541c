// The report of a table or an experiment, as a reader meets it in a browser. Run with scripts/test-report.sh.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { MARKUP, assertSays, read } = require("./reading.cjs");
const { folder } = require("./support.cjs");

test("an experiment shows its failed cells, and a labelled frontier for each group", async () => {
  const configs = [["codex", "solo", 24, 170], ["codex", "coop", 13, 182], ["codex", "team", 31, 237], ["msa", "solo", 28, 186], ["msa", MARKUP, 20, 298]];
  const rows = configs.flatMap(([group, config, passes, seconds]) =>
    Array.from({ length: 50 }, (_, task) => `${group},"${config.replaceAll('"', '""')}",t${task},${task < passes},${seconds},tier${task % 2}`));
  const cells = [{ config: "solo", status: "finished" }, { config: "team", status: "failed", error: MARKUP }];
  const dir = folder({
    "e/results.csv": `group,config,task,passed,seconds,tags\n${rows.join("\n")}\n`,
    "e/experiment.json": { hypothesis: MARKUP, cells },
  });
  await read("experiment", dir, "e", async (page) => {
    await assertSays(page, "#verdict", "team is better than both others.");
    await assertSays(page, ".notice", "1 of 2 cells failed");
    for (const selector of ["#cells tbody tr:first-child", "#pareto title", ".matrix thead"]) await assertSays(page, selector, MARKUP);
    for (const layout of [".wide", ".narrow"]) {
      assert.equal(await page.locator(`#pareto ${layout} .line`).count(), 2);
      assert.equal(await page.locator(`#pareto ${layout} :is(.label, .halo)`).count(), configs.length);
    }
  });
});
