// The report of a table or an experiment, as a reader meets it in a browser. Run with scripts/test-report.sh.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { DESKTOP, MARKUP, PHONE, assertSays, read, rowsOf } = require("./reading.cjs");
const { folder } = require("./support.cjs");

/** A table of five repeats. Each configuration is its group, its name, its seconds, and its passes on each task. */
function tableOf(configs) {
  const rows = configs.flatMap(([group, config, seconds, passes]) =>
    Object.entries(passes).flatMap(([task, count]) => [0, 1, 2, 3, 4].map((repeat) => [group, config, task, repeat, repeat < count, seconds])));
  return folder({ "t.csv": `group,config,task,repeat,passed,seconds\n${rows.join("\n")}\n` });
}

/** The labels of a chart that are nearer to another point than to their own, and have no line to it. */
function strayLabels(chart) {
  const gap = (a, b) => Math.hypot(Math.max(a.left - b.right, b.left - a.right, 0), Math.max(a.top - b.bottom, b.top - a.bottom, 0));
  const points = [...chart.querySelectorAll("g > title")].map((title) => [title.textContent, title.nextElementSibling.getBoundingClientRect()]);
  // A crowded chart numbers its points, and lists them below.
  const key = [...chart.querySelectorAll(".name.end, .key")].map((line) => line.textContent).join("");
  const isStray = (label) => {
    const place = label.getBoundingClientRect();
    const leader = label.previousElementSibling.matches(".leader") && label.previousElementSibling.getBoundingClientRect();
    const [[words]] = points.toSorted(([, a], [, b]) => gap(a, leader || place) - gap(b, leader || place));
    const name = words.split(":")[0];
    return key ? !key.includes(`${label.textContent}${name}:`) : name !== label.textContent;
  };
  const labels = [...chart.querySelectorAll(".label, .halo")];
  return { labels: labels.length, stray: labels.filter(isStray).map((label) => label.textContent) };
}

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

test("several groups have an overview, a count of the unsolved tasks, and the widest split first", async () => {
  const dir = tableOf([
    ["small", "ann", 10, { easy: 5, near: 1, split: 0, hard: 0, harder: 0 }],
    ["small", "bob", 20, { easy: 5, near: 4, split: 5, hard: 0, harder: 0 }],
    ["large", "cat", 30, { easy: 5, near: 4, split: 5, hard: 2, harder: 0 }],
  ]);
  await read("groups", dir, "t.csv", async (page) => {
    await assertSays(page, "#overview .lede", "cat (large) has the highest pass rate of all groups, 64.0%.");
    await assertSays(page, "#tasks .lede", "Nobody in any group solved 1 of 5 tasks.");
    const [first, second] = await rowsOf(page, ".matrix tbody tr");
    assert.deepEqual([first, second], [["split", "0/5", "5/5", "5/5"], ["near", "1/5", "4/5", "4/5"]]);
    const tasks = () => page.locator(".matrix tbody th").allTextContents();
    await page.getByRole("button", { name: "Never passed 1" }).click();
    assert.deepEqual(await tasks(), ["harder"]);
    await page.locator("nav").getByText("small").click();
    await page.locator("section:target").getByText("This group's tasks").click();
    assert.deepEqual(await tasks(), ["hard", "harder"]);
    const lost = () => [...document.querySelectorAll('a[href^="#"]')].filter((link) => !document.querySelector(link.hash)).map((link) => link.hash);
    assert.deepEqual(await page.evaluate(lost), []);
  });
});

test("a configuration without timings is named under the chart, and is not placed on the frontier", async () => {
  const dir = tableOf([["g", "quick", 10, { a: 1 }], ["g", "slow", 20, { a: 3 }], ["g", "untimed", "", { a: 5 }]]);
  await read("untimed", dir, "t.csv", async (page) => {
    await assertSays(page, "#pareto .wide .note", "Without timings, so neither on the frontier nor off it: untimed.");
    assert.deepEqual(await page.locator('td[data-label="frontier"]').allTextContents(), ["yes", "yes", "unknown"]);
  });
});

test("a rate is rounded one way, the comparisons can be read whole, and each label stands by its point", async () => {
  // 105 of 400 is 26.25%, and the mean of these fifths falls just short of it.
  const passes = (total) => Object.fromEntries(Array.from({ length: 80 }, (_, task) => [`t${task}`, Math.floor((total + task) / 80)]));
  const name = (nth) => `a-rather-long-harness-${nth}/provider/model-2025`;
  const dir = tableOf([[105, 100], [107, 104], [112, 101], [240, 300], [99, 110]].map(([total, seconds], nth) => ["g", name(nth), seconds, passes(total)]));
  await read("crowded", dir, "t.csv", async (page) => {
    assert.deepEqual(new Set((await page.locator("main").textContent()).match(/26\.\d%/g)), new Set(["26.3%", "26.8%"]));
    const findings = await page.locator('td[data-label="finding"]').allTextContents();
    assert.deepEqual(new Set(findings), new Set(["no clear difference", "better", "worse"]));
    for (const [size, layout] of [[PHONE, ".narrow"], [DESKTOP, ".wide"]]) {
      await page.setViewportSize(size);
      assert.deepEqual(await page.locator(`#pareto ${layout} svg`).evaluate(strayLabels), { labels: 5, stray: [] });
    }
  });
});
