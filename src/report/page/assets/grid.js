// The grid of cases. Only one window of it is in the document at a time.

// For each letter that grid.rs writes: the cell's class, its sign and its description.
const CELLS = {
  "+": ["fixed", "+", "Fixed"],
  "-": ["broken", "−", "Broken"],
  p: ["passed", "✓", "Passed"],
  m: ["mixed", "~", "Passed in some repeats"],
  f: ["failed", "×", "Failed"],
  n: ["number", "#", "Has a score"],
  " ": ["absent", "·", "Not run"],
};
const ROWS = 16;
const COLUMNS = 30;
const FEW_COLUMNS = 9;

function showGrid(host, grid) {
  const view = (memory[`grid${host.dataset.grid}`] ??= { row: 0, column: 0, keptOnly: false });
  const kept = new Set(data.candidates?.filter((one) => ["keep", "baseline"].includes(one.outcome)).map((one) => one.id));
  const redraw = (change, control) => {
    Object.assign(view, change);
    showGrid(host, grid);
    host.querySelector(`[aria-label="${control}"]`).focus({ preventScroll: true });
  };
  const all = grid.columns.filter((column) => !view.keptOnly || kept.has(column.name));
  if (view.row >= grid.cases.length) view.row = 0;
  if (view.column >= all.length) view.column = 0;
  const columns = all.slice(view.column, view.column + COLUMNS);

  const pager = (key, size, count, noun) => {
    const step = (by, sign, ariaLabel) => {
      const to = view[key] + by;
      const onclick = () => redraw({ [key]: to }, ariaLabel);
      return el("button.control", { ariaLabel, disabled: to < 0 || to >= count, onclick }, sign);
    };
    const range = `${noun} ${view[key] + 1}–${Math.min(view[key] + size, count)} of ${count}`;
    return count > size && el("span", step(-size, "‹", `Previous ${noun}`), step(size, "›", `Next ${noun}`), range);
  };
  const heading = ({ name }) => {
    const link = { onclick: () => openCandidate(name) };
    const label = data.candidates ? el(kept.has(name) ? "button.kept" : "button", link, name) : el("span", name);
    return el("th", { scope: "col", title: name }, label);
  };
  const row = (name, offset) => {
    const cell = (column) => {
      const letter = column.cells[view.row + offset];
      const [kind, sign, words] = CELLS[letter];
      const title = `${words}: ${column.name}, ${name}`;
      if (!data.candidates || letter === " ") return el("td", el(`span.cell.${kind}`, { title }, sign));
      return el("td", el(`button.cell.${kind}`, { title, ariaLabel: title, onclick: () => openCandidate(column.name, name) }, sign));
    };
    return el("tr", el("th", { scope: "row", title: name }, el("span", el("bdi", name))), columns.map(cell));
  };
  const rows = grid.cases.slice(view.row, view.row + ROWS).map(row);
  const used = Object.entries(CELLS).filter(([letter]) => all.some((column) => column.cells.includes(letter)));
  const toggle = () => redraw({ keptOnly: !view.keptOnly, column: 0 }, "Kept only");
  const left = grid.total - grid.cases.length;
  host.replaceChildren(
    el("div.tools", used.map(([, [kind, sign, words]]) => el("span", el(`span.cell.${kind}`, sign), words))),
    el(
      `div.scroll.matrix${columns.length <= FEW_COLUMNS ? ".few" : ""}`,
      el("table", el("thead", el("tr", el("td"), columns.map(heading))), el("tbody", rows)),
    ),
    el(
      "div.tools",
      pager("row", ROWS, grid.cases.length, data.candidates ? "cases" : "tasks"),
      pager("column", COLUMNS, all.length, data.candidates ? "candidates" : "configurations"),
      left > 0 && el("span", `${left} more are left out to keep the page small.`),
      grid.columns.length > kept.size && kept.size > 1 &&
        el("label.push", el("input", { type: "checkbox", ariaLabel: "Kept only", checked: view.keptOnly, onchange: toggle }), " Kept only"),
    ),
  );
}

for (const host of document.querySelectorAll("[data-grid]")) showGrid(host, data.grids[host.dataset.grid]);
