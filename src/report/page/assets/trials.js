// A candidate's trials: their filters, and each one's texts, transcripts and artifacts.

const TRIALS_AT_ONCE = 100;
// For each filter: its name, what it means, and the value of a trial's `status` or `change` that it lets through.
const TRIAL_FILTERS = [
  ["Passed", "The trial passed", "passed"],
  ["Failed", "The answer was wrong", "failed"],
  ["Error", "The harness crashed or gave no answer", "error"],
  ["Timeout", "The trial ran out of time", "timeout"],
  ["Fixed", "The case did better than with the parent", "fixed"],
  ["Broken", "The case passed with the parent, and no longer does", "broken"],
  ["Worse", "The case passes, with a worse score than the parent's", "worse"],
];

/** A list of names, each with its content. Those without any are left out. */
function fields(pairs) {
  const filled = pairs.filter(([, content]) => content && content.length !== 0);
  return el("dl.fields", filled.flatMap(([name, content]) => [el("dt", name), el("dd", content)]));
}

function leftOut({ omitted }, noun, place) {
  return omitted > 0 && el("p.quiet", `${omitted} more ${noun} are left out to keep the page small. See ${place}.`);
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

/** A text of a trial. One that is empty says so, and one that was not recorded gives nothing. */
function recordedText(text) {
  if (text === undefined) return null;
  if (text.trim()) return el("pre", text);
  return el("span.quiet", text ? "(only white space)" : "(empty)");
}

function trialFields(trial, previews, place) {
  const previewOf = (path) => (Object.hasOwn(previews, path) ? previews[path] : {});
  const artifact = (path) => {
    const { text, picture } = previewOf(path);
    return el("div.artifact", el("code", path), text && el("pre", text), picture && el("img", { src: picture, alt: path }));
  };
  const transcript = (path) => {
    const content = recordedText(previewOf(path).text) ?? el("p.quiet", "It is not in this page. See the candidate's evaluation folder.");
    return el("div.artifact.transcript", el("code", path), content);
  };
  const notKept = (note) => el("p.quiet", `Not kept: ${note}`);
  const figures = [["score", trial.score ?? "none"], ["repeat", trial.repeat], ["seconds", trial.seconds ?? "unknown"], ...(trial.metrics ?? [])];
  const isAsked = trial.input !== undefined || trial.expected !== undefined;
  return fields([
    ["Input", recordedText(trial.input)],
    ["Expected", recordedText(trial.expected)],
    ["Output", recordedText(trial.output) ?? (isAsked && el("span.quiet", "(none)"))],
    ["Feedback", trial.feedback && el("pre", trial.feedback)],
    ["Figures", el("pre", figures.map((pair) => pair.join(" ")).join(" · "))],
    ["Transcript", trial.transcripts?.map(transcript)],
    ["Artifacts", [...(trial.artifacts ?? []).map(artifact), ...(trial.left_out ?? []).map(notKept)]],
    ["Link", hasAddress && placeLink("a.link", place, "Link to this trial")],
  ]);
}

function trialRow(trial, previews, place, open) {
  const summary = [
    trial.status === "passed" ? el("span.cell.passed", "✓") : el("span.cell.failed", trial.status === "failed" ? "×" : "!"),
    el("b.clip", trial.case),
    el("span.clip.quiet", trial.input || trial.feedback || trial.output),
    el("span.push.quiet", trial.change ? `${trial.status}, ${trial.change}` : trial.status),
  ];
  const row = fold(summary, () => trialFields(trial, previews, place), open);
  if (open) row.addEventListener("toggle", () => row.open || leaveTrial());
  return row;
}

/** The trials that gave a candidate its score. With `wanted`, it starts with only those of that place. */
function trialsPane(one, wanted) {
  const { items, previews, file, omitted } = one.trials;
  const rows = el("div");
  const filter = el("input.control", { type: "search", placeholder: "Search the cases and their texts", ariaLabel: "Filter the trials" });
  const isOf = (kind) => (trial) => !kind || trial.status === kind || trial.change === kind;
  const row = (trial, open) => trialRow(trial, previews, { candidate: one.id, case: trial.case, repeat: trial.repeat }, open);
  let chosenKind;

  const showFiltered = (most = TRIALS_AT_ONCE) => {
    const words = filter.value.toLowerCase();
    const has = (trial) => [trial.case, trial.input, trial.expected, trial.output, trial.feedback].some((text) => text?.toLowerCase().includes(words));
    const matching = items.filter(has);
    for (const { kind, button, count } of choices) {
      button.ariaPressed = kind === chosenKind;
      count.textContent = matching.filter(isOf(kind)).length;
    }
    const found = matching.filter(isOf(chosenKind));
    rows.replaceChildren(...found.slice(0, most).map((trial) => row(trial, false)));
    if (!found.length) rows.append(el("p.quiet", "No trial in this page matches."));
    if (found.length > most) rows.append(el("button.control", { onclick: () => showMore(most) }, `Show more of the ${found.length}`));
  };
  const showMore = (shown) => {
    showFiltered(2 * shown);
    rows.children[shown].querySelector("summary").focus();
  };
  const choose = (kind) => {
    chosenKind = kind;
    leaveTrial();
    showFiltered();
  };
  const showWanted = () => {
    const isWanted = (trial) => trial.case === wanted.case && (wanted.repeat === undefined || String(trial.repeat) === String(wanted.repeat));
    const found = items.filter(isWanted);
    const showAll = () => {
      choose(undefined);
      choices[0].button.focus();
    };
    const words = found.length ? `Only ${wanted.case} of ${one.id} is shown.` : `This page has no such trial of ${wanted.case}.`;
    const note = el("p.quiet.one-case", { tabIndex: -1 }, el("span", words), el("button.link", { onclick: showAll }, "Show all trials"));
    rows.replaceChildren(note, ...found.map((trial) => row(trial, true)));
    choices[0].button.ariaPressed = false;
  };

  const offered = TRIAL_FILTERS.filter(([, , kind]) => ["passed", "failed"].includes(kind) || items.some(isOf(kind)));
  const choices = [["All", "Every trial"], ...offered].map(([name, title, kind]) => {
    const count = el("span");
    return { kind, count, button: el("button.control", { title, onclick: () => choose(kind) }, `${name} `, count) };
  });
  filter.oninput = () => choose(chosenKind);
  showFiltered();
  if (wanted) showWanted();
  return [
    filter,
    el("div.statuses", { role: "group", ariaLabel: "Trials by status" }, choices.map(({ button }) => button)),
    omitted > 0 && el("p.quiet", `The counts are of the ${items.length} trials in this page.`),
    rows,
    leftOut(one.trials, "trials", `candidates/${one.id}/${file}`),
  ];
}

/** The trials that a candidate's proposer ran on its edit so far. A place names one by its number. */
function triesPane(one, wanted) {
  const items = one.tries?.items ?? [];
  const isWanted = (at) => String(at + 1) === String(wanted?.try);
  const rows = items.map((trial, at) => trialRow(trial, {}, { candidate: one.id, try: at + 1 }, isWanted(at)));
  return [
    el("p.quiet", "The proposer ran these with ", el("code", "metaharness try"), " on its edit so far. They enter no score."),
    wanted && !items.some((_, at) => isWanted(at)) && el("p.quiet.one-case", { tabIndex: -1 }, `This page has no try ${wanted.try}.`),
    el("div", rows),
    one.tries && leftOut(one.tries, "trials", `candidates/${one.id}/${one.tries.file}`),
  ];
}
