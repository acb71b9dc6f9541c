// What every report does: the theme, saving charts, and reloading while it is watched.
// All the scripts of this folder run as one module. Text from a run only ever becomes text nodes.

const data = JSON.parse(document.getElementById("data").textContent);

// The reader's choices, kept across reloads where the browser allows it.
const memory = {};
const memoryKey = `metaharness:${location.pathname}`;
try {
  Object.assign(memory, JSON.parse(sessionStorage.getItem(memoryKey)));
  addEventListener("pagehide", () => sessionStorage.setItem(memoryKey, JSON.stringify(memory)));
} catch {
  // A sandboxed frame has no storage, and the page works without it.
}

/** An element: `el("p.quiet", {title}, "text", child)`. Empty children are left out. */
function el(spec, ...parts) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const part of parts.flat()) {
    if (part?.constructor === Object) Object.assign(node, part);
    else if (part) node.append(part);
  }
  return node;
}

function setUpTheme() {
  const button = document.getElementById("theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (memory.theme ? memory.theme === "dark" : system.matches);
  const show = () => {
    if (memory.theme) document.documentElement.dataset.theme = memory.theme;
    button.textContent = isDark() ? "Light theme" : "Dark theme";
  };
  button.onclick = () => {
    memory.theme = isDark() ? "light" : "dark";
    show();
  };
  system.onchange = show;
  button.hidden = false;
  show();
}

/** Saves the file that export.rs writes for `--svg`, but in the theme that the reader sees. */
function saveChart(figure) {
  const margin = 16;
  const chart = figure.querySelector("svg").cloneNode(true);
  const [style, paper] = ["style", "rect"].map((tag) => document.createElementNS(chart.namespaceURI, tag));
  const set = (node, values) => Object.entries(values).forEach(([name, value]) => node.setAttribute(name, value));
  // Only browsers know CSS variables, so the palette is left out and its colours are written into the strokes.
  const palette = getComputedStyle(document.documentElement);
  const rules = document.getElementById("chart-style").textContent.match(/^\.chart.*$/gm).join("\n");
  style.textContent = rules.replace(/var\((--\w+)\)/g, (_, name) => palette.getPropertyValue(name));
  const [width, height] = ["width", "height"].map((side) => Number(chart.getAttribute(side)) + 2 * margin);
  set(chart, { width, height, viewBox: `${-margin} ${-margin} ${width} ${height}` });
  set(paper, { class: "paper", x: -margin, y: -margin, width: "100%", height: "100%" });
  chart.prepend(style, paper);
  const file = new Blob([new XMLSerializer().serializeToString(chart)], { type: "image/svg+xml" });
  el("a", { href: URL.createObjectURL(file), download: `${figure.dataset.name}.svg` }).click();
}

// Reloading waits for a pause in the reader's activity, and stops when they open a trace or type.
function setUpReload() {
  const live = document.getElementById("live");
  if (!live) return;
  let timer;
  const isBusy = () => document.querySelector("details[open], input[type=search]:focus") || !getSelection().isCollapsed;
  const wait = () => {
    clearTimeout(timer);
    timer = setTimeout(() => (live.checked && !isBusy() ? location.reload() : wait()), 4000);
  };
  for (const event of ["scroll", "pointerdown", "keydown"]) addEventListener(event, wait, { capture: true });
  wait();
}

setUpTheme();
setUpReload();
for (const figure of document.querySelectorAll("figure:not(.plain)")) {
  figure.append(el("button.export", { onclick: () => saveChart(figure) }, "Save as SVG"));
}
