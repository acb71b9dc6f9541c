// The list of a run's candidates, and the chosen one's hypothesis, diff, trials and proposer's trace.

const browser = document.getElementById("browser");
const list = el("div.list");
const detail = el("div.detail");
const search = el("input.control", { type: "search", placeholder: "Filter the list", ariaLabel: "Filter the candidates" });
const ENTRIES_AT_ONCE = 60;
const hasSeveralProposers = new Set(data.candidates?.map((one) => one.proposer).filter(Boolean)).size > 1;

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

const scoreOf = (one) => one.score && (one.mark === "partial" ? `~${one.score}` : one.score);

/** A list of names and figures, without the empty ones. */
function facts(pairs) {
  const filled = pairs.filter(([, value]) => value);
  return el("dl.pairs", filled.map(([name, value]) => el("div", el("dt", name), el("dd", value))));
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

function stepsPane(one) {
  const step = ({ title, text, command, output, files }) => {
    const texts = [["Said", text], ["Command", command], ["Files", files], [title === "Prompt" ? "Text" : "Output", output]];
    const body = () => fields(texts.map(([name, value]) => [name, value && el("pre", value)]));
    return fold([el("b.clip", title), el("span.clip.quiet", command || text || files || output)], body, false);
  };
  return [el("div", one.steps.items.map(step)), leftOut(one.steps, "steps", `candidates/${one.id}/proposal/`)];
}

/** What a candidate is and how it did. */
function storyOf(one) {
  const parents = one.parents.flatMap((parent) => [placeLink("a.link", { candidate: parent }, parent), " "]);
  const title = el("h3", { tabIndex: -1 }, placeLink("a", { candidate: one.id }, one.id));
  return el(
    "div",
    el("div.row", icon(one), title, el("span.clip.quiet", one.standing), parents.length > 0 && el("span.quiet.push", "from ", parents)),
    one.idea && el("p.idea", one.idea),
    el("p.quiet", one.why.charAt(0).toUpperCase() + one.why.slice(1)),
    el("p.quiet", one.evaluation),
    one.warnings.map((warning) => el("p.notice", warning)),
    facts([
      [one.mark === "partial" ? "Score on some cases" : "Score", one.score ?? "none"],
      ["95% interval", one.interval],
      ["Change", one.change],
      ["Held out", one.test],
      ["Cases", one.fixed + one.broken > 0 && `${one.fixed} fixed, ${one.broken} broken`],
      ["Proposer", one.proposer],
      ["Taken from", one.origin],
      ["Cost of the proposal", one.cost],
      ["Tried first", one.tried],
    ]),
    one.predicted.length > 0 && el("p.quiet.aim", `Meant to fix: ${one.predicted.join(", ")}`),
  );
}

/** Shows the candidate of a place, with the trials that it names. An unknown one gives a note and the best. */
function showCandidate(place) {
  const recordOf = (id) => document.getElementById(`record-${id}`);
  const record = recordOf(place.candidate);
  const one = JSON.parse((record ?? recordOf(data.best) ?? recordOf(data.candidates[0].id)).textContent);
  memory.shown = one.id;
  const size = (part) => (part ? part.items.length + part.omitted : 0);
  const wantedTab = record && (place.try ? "Tries" : place.case !== undefined && "Trials");
  const panes = [
    ["Diff", size(one.diff), () => diffPane(one.diff, `candidates/${one.id}/proposal/workspace.diff`)],
    ["Since the baseline", size(one.whole), () => diffPane(one.whole, "metaharness diff")],
    ["Trials", size(one.trials), (wanted) => trialsPane(one, wanted)],
    ["Proposer", size(one.steps), () => stepsPane(one)],
    ["Tries", size(one.tries), (wanted) => triesPane(one, wanted)],
    ["Metrics", one.metrics.length, () => facts(one.metrics)],
  ].filter(([name, count]) => count > 0 || name === wantedTab);
  const pane = el("div.pane", { tabIndex: 0 });
  const showPane = ([name, , build], wanted) => {
    for (const tab of tabs) tab.ariaPressed = tab.textContent === name;
    pane.replaceChildren(...[build(wanted)].flat().filter(Boolean));
    pane.scrollTop = 0;
  };
  const tabs = panes.map((chosen) => {
    const onclick = () => {
      memory.tab = chosen[0];
      leaveTrial();
      showPane(chosen);
    };
    return el("button", { onclick }, chosen[0]);
  });
  const missing = place.candidate && !record && el("p.notice", `This page has no candidate ${place.candidate}.`);
  detail.replaceChildren(...[missing, storyOf(one), tabs.length > 0 && el("div.tabs", tabs), tabs.length > 0 && pane].filter(Boolean));
  if (wantedTab) memory.tab = wantedTab;
  if (panes.length) showPane(panes.find(([name]) => name === memory.tab) ?? panes[0], wantedTab ? place : undefined);
  markInList(one.id);
}

/** Marks a candidate in the list. The list keeps its filter and its scroll if the candidate is in view there. */
function markInList(id) {
  for (const entry of list.children) entry.ariaCurrent = entry.dataset.id === id;
  const entry = list.querySelector('[aria-current="true"]');
  const top = entry?.offsetTop - list.scrollTop;
  if (entry && top > -entry.offsetHeight && top < list.clientHeight) return;
  if (!entry) search.value = "";
  showList(id);
}

/** The candidates that match the filter: as many as are drawn at once, around `id`. */
function showList(id) {
  const words = search.value.toLowerCase();
  const label = (one) => (hasSeveralProposers && one.proposer ? `${one.proposer}: ${one.words}` : one.words);
  const found = data.candidates.filter((one) => `${one.id} ${one.standing} ${label(one)}`.toLowerCase().includes(words));
  const at = found.findIndex((one) => one.id === id);
  const first = Math.max(0, Math.min(at - ENTRIES_AT_ONCE / 2, found.length - ENTRIES_AT_ONCE));
  const end = first + ENTRIES_AT_ONCE;
  const entry = (one) => {
    const link = placeLink(
      "a.entry",
      { candidate: one.id },
      { ariaCurrent: one.id === memory.shown },
      el("span.row", icon(one), el("b", one.id), el("span.clip.quiet", one.standing), el("span.push", scoreOf(one))),
      el("span.clip.quiet", label(one)),
    );
    link.dataset.id = one.id;
    return link;
  };
  const more = (next, text) => (next ? [el("button.more.link", { onclick: () => showList(next.id) }, text)] : []);
  const entries = found.slice(first, end).map(entry);
  list.replaceChildren(...more(found[first - 1], `${first} earlier`), ...entries, ...more(found[end], `${found.length - end} later`));
  if (!found.length) list.append(el("p.more.quiet", "No candidate matches."));
  list.scrollTop = (entries[at - first]?.offsetTop ?? 0) - list.clientHeight / 3;
}

if (browser) {
  search.oninput = () => showList(memory.shown);
  browser.append(el("div.side", search, list), detail);
  for (const figure of document.querySelectorAll("figure")) {
    figure.addEventListener("click", ({ target }) => {
      const id = target.closest("[data-candidate]")?.dataset.candidate;
      if (id) openCandidate(id);
    });
  }
}
