// The grid of cases. Only one window of it is in the document at a time.

// For each letter that grid.rs writes: the cell's class, its sign and its description.
const CELLS = {
  // Arrows, since a minus before a count such as 1/3 reads as a negative fraction.
  "+": ["fixed", "↑", "Fixed"],
  "-": ["broken", "↓", "Broken"],
  p: ["passed", "✓", "Passed"],
  m: ["mixed", "½", "Passed in some repeats"],
  f: ["failed", "×", "Failed"],
  n: ["number", "#", "Has a score"],
  " ": ["absent", "·", "Not run"],
};
// The kinds of case that grid.rs tells apart. The empty one stands for all.
const CASE_KINDS = { "": "All", never: "Never passed", sometimes: "Sometimes passed", always: "Always passed" };
const ROWS = 16;
const COLUMNS = 30;
const FEW_COLUMNS = 9;

/** The cell of `column` for the case at index `at`. */
function gridCell(grid, column, at) {
  const letter = column.cells[at];
  const [kind, sign, words] = CELLS[letter];
  const [passed, trials] = column.counts ? grid.tallies[column.counts[at]] : [];
  const title = `${words}${trials > 1 ? ` (${passed} of ${trials} passed)` : ""}: ${column.name}, ${grid.cases[at]}`;
  // A run's grid is about changes, so it counts only where repeats disagree.
  const isCounted = data.candidates ? 0 < passed && passed < trials : trials > 0;
  const text = isCounted ? `${"+-".includes(letter) ? sign : ""}${passed}/${trials}` : sign;
  const opens = data.candidates && letter !== " ";
  const link = opens && { ariaLabel: title, onclick: () => openCandidate(column.name, grid.cases[at]) };
  const cell = el(`${opens ? "button" : "span"}.cell.${kind}${isCounted ? ".counted" : ""}`, { title }, link, text);
  if (isCounted) cell.style.setProperty("--share", passed / trials);
  return el("td", cell);
}

function gridLegend(grid, columns) {
  if (!data.candidates && grid.tallies.length) {
    const hasGaps = columns.some((column) => column.cells.includes(" "));
    return el("div.tools", `A cell shows the trials that passed, out of those that ran.${hasGaps ? " A dot means not run." : ""}`);
  }
  const used = Object.entries(CELLS).filter(([letter]) => columns.some((column) => column.cells.includes(letter)));
  return el("div.tools", used.map(([, [kind, sign, words]]) => el("span", el(`span.cell.${kind}`, sign), words)));
}

/** `rows` are indexes of cases. */
function gridTable(grid, rows, columns, kept) {
  const heading = ({ name }) => {
    const link = { onclick: () => openCandidate(name) };
    const label = data.candidates ? el(kept.has(name) ? "button.kept" : "button", link, name) : el("span", name);
    return el("th", { scope: "col", title: name }, label);
  };
  const row = (at) => {
    const name = el("th", { scope: "row", title: grid.cases[at] }, el("span", el("bdi", grid.cases[at])));
    return el("tr", name, columns.map((column) => gridCell(grid, column, at)));
  };
  const table = el("table", el("thead", el("tr", el("td"), columns.map(heading))), el("tbody", rows.map(row)));
  return el(`div.scroll.matrix${columns.length <= FEW_COLUMNS ? ".few" : ""}${data.candidates ? "" : ".rates"}`, table);
}

function setUpGrid(host) {
  const view = (memory.grid ??= { index: host.dataset.grid, row: 0, column: 0, keptOnly: false, kind: "", words: "" });
  const noun = data.candidates ? "cases" : "tasks";
  const kept = new Set(data.candidates?.filter((one) => ["keep", "baseline"].includes(one.outcome)).map((one) => one.id));
  const group = host.querySelector("select");
  const finder = el("input.control", { type: "search", ariaLabel: `Find ${noun}`, placeholder: `Find ${noun}`, value: view.words });
  const kinds = Object.keys(CASE_KINDS).map((kind) => el("button.control", { value: kind, onclick: () => change({ kind, row: 0 }) }));
  const body = el("div");

  /** `control` is the label of a control that is drawn anew, and must get the focus back. */
  function change(changes, control) {
    Object.assign(view, changes);
    draw();
    const again = control && body.querySelector(`[aria-label="${control}"]`);
    if (again) (again.disabled ? again.parentNode.querySelector(":enabled") : again).focus({ preventScroll: true });
  }

  function pager(key, size, count, what) {
    const step = (by, sign, ariaLabel) => {
      const to = view[key] + by;
      const onclick = () => change({ [key]: to }, ariaLabel);
      return el("button.control", { ariaLabel, disabled: to < 0 || to >= count, onclick }, sign);
    };
    const range = `${what} ${view[key] + 1}–${Math.min(view[key] + size, count)} of ${count}`;
    return count > size && el("span", step(-size, "‹", `Previous ${what}`), step(size, "›", `Next ${what}`), range);
  }

  function draw() {
    if (!data.grids[view.index]) view.index = host.dataset.grid;
    if (group) group.value = view.index;
    const grid = data.grids[view.index];
    const total = (kind) => (kind ? grid.totals[kind] : grid.total);
    for (const button of kinds) {
      button.replaceChildren(`${CASE_KINDS[button.value]} `, el("b", String(total(button.value))));
      button.ariaPressed = String(button.value === view.kind);
    }
    const ofKind = [...grid.cases.keys()].filter((at) => !view.kind || grid.passed[at] === view.kind);
    const found = ofKind.filter((at) => grid.cases[at].toLowerCase().includes(view.words.toLowerCase()));
    const all = grid.columns.filter((column) => !view.keptOnly || kept.has(column.name));
    if (view.row >= found.length) view.row = 0;
    if (view.column >= all.length) view.column = 0;
    const rows = found.slice(view.row, view.row + ROWS);
    const toggle = () => change({ keptOnly: !view.keptOnly, column: 0 }, "Kept only");
    const left = total(view.kind) - ofKind.length;
    body.replaceChildren(
      rows.length ? gridTable(grid, rows, all.slice(view.column, view.column + COLUMNS), kept) : el("p.matrix.quiet", `No ${noun} match.`),
      gridLegend(grid, all),
      el(
        "div.tools",
        pager("row", ROWS, found.length, noun),
        pager("column", COLUMNS, all.length, data.candidates ? "candidates" : "configurations"),
        left > 0 && el("span", `${left} more are left out to keep the page small.`),
        grid.columns.length > kept.size && kept.size > 1 &&
          el("label.push", el("input", { type: "checkbox", ariaLabel: "Kept only", checked: view.keptOnly, onchange: toggle }), " Kept only"),
      ),
    );
  }

  finder.oninput = () => change({ words: finder.value, row: 0 });
  if (group) group.onchange = () => change({ index: group.value, row: 0, column: 0 });
  for (const link of document.querySelectorAll("[data-show-grid]")) {
    link.onclick = () => change({ index: link.dataset.showGrid, row: 0, column: 0 });
  }
  host.replaceChildren(el("div.tools.filters", group, kinds, finder), body);
  draw();
}

for (const host of document.querySelectorAll("[data-grid]")) setUpGrid(host);
