// The list of a run's candidates, and the chosen one's hypothesis, diff, trials and proposer's trace.

const browser = document.getElementById("browser");
const list = el("div.list");
const detail = el("div.detail");
const search = el("input.control", { type: "search", placeholder: "Filter by id, outcome or idea", ariaLabel: "Filter the candidates" });
const TRIALS_AT_ONCE = 100;
const ENTRIES_AT_ONCE = 60;

function icon(candidate) {
  const [, shape, classes] = data.marks[candidate.mark];
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("class", "chart icon");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("class", classes);
  path.setAttribute("d", `M7 7${shape}`);
  svg.append(path);
  return svg;
}

const standing = (one) => (one.id === data.best ? `${one.outcome}, best` : one.outcome);
const scoreOf = (one) => one.score && (one.mark === "partial" ? `~${one.score}` : one.score);

/** A list of names and values, without the empty ones. */
function terms(spec, pairs, wrap) {
  const filled = pairs.filter(([, value]) => value?.length);
  return el(spec, filled.flatMap(([name, value]) => wrap(el("dt", name), value)));
}
const facts = (pairs) => terms("dl.pairs", pairs, (name, value) => el("div", name, el("dd", value)));
const fields = (pairs) => terms("dl.fields", pairs, (name, value) => [name, el("dd", el("pre", value))]);

function leftOut({ omitted }, noun, place) {
  return omitted > 0 && el("p.quiet", `${omitted} more ${noun} are left out to keep the page small. See ${place}.`);
}

function diffPane(diff, command) {
  const lines = [];
  let part = "header";
  // A line with changed words comes in pieces, of which every second one stands out.
  const pieces = diff.items.map((item) => [item].flat());
  const texts = pieces.map((line) => line.join(""));
  const isGit = texts[0]?.startsWith("diff --git ");
  for (const [at, line] of texts.entries()) {
    const add = (kind, content = line) => lines.push(el(`div.${kind}`, content));
    if (line.startsWith("diff --git ")) {
      part = "header";
      add("file", line.replace(/^diff --git "?a\/(.*?)"? "?b\/\1"?$/, "$1"));
    } else if (!isGit && line.startsWith("--- ") && texts[at + 1]?.startsWith("+++ ")) {
      // A plain unified diff, as the Python metaharness stores, has no other line between its files.
      part = "header";
      add("file", (line === "--- /dev/null" ? texts[at + 1] : line).replace(/^... ([ab]\/)?/, ""));
    } else if (line.startsWith("@@")) {
      part = "hunk";
      add("hunk");
    } else if (part === "hunk") {
      const marked = pieces[at].map((piece, nth) => (nth % 2 ? el("mark", piece) : piece));
      add({ "+": "added", "-": "removed" }[line[0]] ?? "same", marked);
    } else if (line === "GIT binary patch") {
      part = "binary";
      add("hunk", "A binary file changed.");
    } else if (part === "header" && !(lines.length && /^(index|---|\+\+\+) /.test(line))) {
      add("hunk");
    }
  }
  return [lines.length > 0 && el("div.diff", lines), leftOut(diff, "lines", command)];
}

/** A row that can be expanded. Its body is built the first time that it is. */
function fold(summary, body, open) {
  const node = el("details", { open }, el("summary.row", summary));
  const fill = () => {
    if (node.children.length === 1) node.append(body());
  };
  node.ontoggle = fill;
  if (open) fill();
  return node;
}

/** A trial's artifacts by their paths, each with its content if the page has that. */
function artifactList(trial, previews) {
  const entry = (path) => {
    const { text, picture } = Object.hasOwn(previews, path) ? previews[path] : {};
    return el("div.artifact", el("code", path), text && el("pre", text), picture && el("img", { src: picture, alt: path }));
  };
  const entries = [...trial.artifacts.map(entry), ...trial.left_out.map((note) => el("p.quiet", `Not kept: ${note}`))];
  return entries.length > 0 ? [el("dt", "Artifacts"), el("dd", entries)] : [];
}

function trialRow(trial, previews, open) {
  const [kind, sign] = CELLS[trial.status === "passed" ? "p" : "f"];
  const summary = [
    el(`span.cell.${kind}`, sign),
    el("b.clip", trial.case),
    el("span.clip.quiet", trial.input || trial.feedback || trial.output),
    el("span.push.quiet", trial.status),
  ];
  const figures = [["score", trial.score ?? "none"], ["repeat", trial.repeat], ["seconds", trial.seconds], ...trial.metrics];
  const body = () => {
    const list = fields([
      ["Input", trial.input],
      ["Expected", trial.expected],
      ["Output", trial.output],
      ["Feedback", trial.feedback],
      ["Figures", figures.map((pair) => pair.join(" ")).join(" · ")],
    ]);
    list.append(...artifactList(trial, previews));
    return list;
  };
  return fold(summary, body, open);
}

function trialsPane(one, wanted = "") {
  const rows = el("div");
  const filter = el("input.control", { type: "search", placeholder: "Filter by case, status or text", ariaLabel: "Filter the trials", value: wanted });
  const show = (most) => {
    const words = filter.value.toLowerCase();
    const has = (trial) => [trial.case, trial.status, trial.input, trial.expected, trial.output, trial.feedback].some((text) => text.toLowerCase().includes(words));
    const isCase = wanted !== "" && filter.value === wanted;
    const found = one.trials.items.filter((trial) => (isCase ? trial.case === wanted : has(trial)));
    rows.replaceChildren(...found.slice(0, most).map((trial) => trialRow(trial, one.previews, isCase)));
    if (!found.length) rows.append(el("p.quiet", "No trial in this page matches."));
    if (found.length > most) rows.append(el("button.control", { onclick: () => show(2 * most) }, `Show more of the ${found.length}`));
  };
  filter.oninput = () => show(TRIALS_AT_ONCE);
  filter.oninput();
  return [filter, rows, leftOut(one.trials, "trials", `candidates/${one.id}/evaluation/trials.jsonl`)];
}

function stepsPane(one) {
  const step = ({ title, text, command, output, files }) =>
    fold([el("b.clip", title), el("span.clip.quiet", command || text || files || output)], () =>
      fields([["Said", text], ["Command", command], ["Files", files], [title === "Prompt" ? "Text" : "Output", output]]), false);
  return [el("div", one.steps.items.map(step)), leftOut(one.steps, "steps", `candidates/${one.id}/proposal/`)];
}

function showCandidate(id, wanted) {
  const recordOf = (name) => document.getElementById(`record-${name}`);
  const one = JSON.parse((recordOf(id) ?? recordOf(data.candidates[0].id)).textContent);
  memory.shown = one.id;
  const size = (part) => (part ? part.items.length + part.omitted : 0);
  const panes = [
    ["Diff", size(one.diff), () => diffPane(one.diff, `candidates/${one.id}/proposal/workspace.diff`)],
    ["Since the baseline", size(one.whole), () => diffPane(one.whole, "metaharness diff")],
    ["Trials", size(one.trials), () => trialsPane(one, wanted)],
    ["Proposer", size(one.steps), () => stepsPane(one)],
    ["Metrics", one.metrics.length, () => facts(one.metrics)],
  ].filter(([, count]) => count > 0);
  const pane = el("div.pane", { tabIndex: 0 });
  const tabs = panes.map(([name, , build]) => {
    const onclick = () => {
      memory.tab = name;
      for (const tab of tabs) tab.ariaPressed = tab.textContent === name;
      pane.replaceChildren(...[build()].flat().filter(Boolean));
      pane.scrollTop = 0;
    };
    return el("button", { onclick }, name);
  });
  const parents = one.parents.flatMap((parent) => [el("button.link", { onclick: () => openCandidate(parent) }, parent), " "]);
  const story = el(
    "div",
    el("div.row", icon(one), el("h3", one.id), el("span.quiet", standing(one)), parents.length > 0 && el("span.quiet.push", "from ", parents)),
    one.idea && el("p.idea", one.idea),
    el("p.quiet", one.why.charAt(0).toUpperCase() + one.why.slice(1)),
    el("p.quiet", one.evaluation),
    one.warnings.map((warning) => el("p.notice", warning)),
    facts([
      [one.mark === "partial" ? "Score on some cases" : "Score", one.score ?? "none"],
      ["95% interval", one.interval],
      ["Change", one.change],
      ["Held out", one.test],
      ["Cases", one.fixed + one.broken > 0 ? `${one.fixed} fixed, ${one.broken} broken` : ""],
      ["Cost", one.cost],
      ]),
    one.predicted.length > 0 && el("p.quiet.aim", `Meant to fix: ${one.predicted.join(", ")}`),
  );
  detail.replaceChildren(story, ...(tabs.length ? [el("div.tabs", tabs), pane] : []));
  (tabs.find((tab) => tab.textContent === (wanted ? "Trials" : memory.tab)) ?? tabs[0])?.onclick();
  for (const entry of list.children) entry.ariaCurrent = entry.value === one.id;
}

/** Shows a candidate, and remembers it for the next reload. */
function chooseCandidate(id, wanted) {
  memory.candidate = id;
  showCandidate(id, wanted);
}

/** Chooses a candidate from elsewhere on the page, and with `wanted` its trials of that case. */
function openCandidate(id, wanted) {
  chooseCandidate(id, wanted);
  search.value = "";
  showList(id);
  (matchMedia("(max-width: 760px)").matches ? detail : browser).scrollIntoView();
}

/** The candidates that match the filter: as many as are drawn at once, around `id`. */
function showList(id) {
  const words = search.value.toLowerCase();
  const found = data.candidates.filter((one) => `${one.id} ${standing(one)} ${one.words}`.toLowerCase().includes(words));
  const at = found.findIndex((one) => one.id === id);
  const first = Math.max(0, Math.min(at - ENTRIES_AT_ONCE / 2, found.length - ENTRIES_AT_ONCE));
  const end = first + ENTRIES_AT_ONCE;
  const entry = (one) =>
    el(
      "button.entry",
      { value: one.id, ariaCurrent: one.id === memory.shown, onclick: () => chooseCandidate(one.id) },
      el("span.row", icon(one), el("b", one.id), el("span.clip.quiet", standing(one)), el("span.push", scoreOf(one))),
      el("span.clip.quiet", one.words),
    );
  const more = (next, label) => (next ? [el("button.more.link", { onclick: () => showList(next.id) }, label)] : []);
  const entries = found.slice(first, end).map(entry);
  list.replaceChildren(...more(found[first - 1], `${first} earlier`), ...entries, ...more(found[end], `${found.length - end} later`));
  if (!found.length) list.append(el("p.more.quiet", "No candidate matches."));
  list.scrollTop = (entries[at - first]?.offsetTop ?? 0) - list.clientHeight / 3;
}

if (browser) {
  search.oninput = () => showList(memory.shown);
  browser.append(el("div.side", search, list), detail);
  showCandidate(memory.candidate ?? data.best);
  showList(memory.shown);
  for (const figure of document.querySelectorAll("figure")) {
    figure.addEventListener("click", ({ target }) => {
      const id = target.closest("[data-candidate]")?.dataset.candidate;
      if (id) openCandidate(id);
    });
  }
}
