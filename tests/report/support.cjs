// Throw-away projects, the binary, and a browser that notes every error and request.

const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");
const { pathToFileURL } = require("node:url");
const { chromium, firefox } = require("playwright-core");

const isFirefox = process.env.BROWSER_NAME === "firefox";

const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "metaharness-report-"));
process.on("exit", () => fs.rmSync(scratch, { recursive: true, force: true }));
const downloads = fs.mkdtempSync(path.join(scratch, "downloads-"));
process.env.METAHARNESS_WORK_DIR = path.join(scratch, "work");

/** A new folder with these files. What is not text is written as JSON. */
function folder(files = {}) {
  const dir = fs.mkdtempSync(path.join(scratch, "project-"));
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(path.join(dir, name)), { recursive: true });
    fs.writeFileSync(path.join(dir, name), typeof content === "string" ? content : JSON.stringify(content));
  }
  return dir;
}

function metaharness(cwd, ...args) {
  return execFileSync(process.env.METAHARNESS, args, { cwd, encoding: "utf8", stdio: "pipe" });
}

/** A copy of the repository's own project, optimized into the run `router`. */
function quickStart(budget) {
  const dir = folder();
  for (const name of ["metaharness.json", "baselines/router", "proposers"]) {
    fs.cpSync(path.join(__dirname, "../..", name), path.join(dir, name), { recursive: true, dereference: true });
  }
  metaharness(dir, "optimize", "--run-name", "router", "--budget", String(budget));
  return dir;
}

function launch() {
  const executablePath = process.env.BROWSER_PROGRAM;
  // This channel drives an ordinary Firefox, where the default one needs Playwright's own build.
  if (isFirefox) return firefox.launch({ executablePath, channel: "moz-firefox", downloadsPath: downloads });
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Opens a file. `page.problems` gathers console errors, exceptions, dialogs and requests for anything else. */
async function open(browser, file, prepare = () => {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
  const url = pathToFileURL(file).href;
  page.problems = [];
  page.on("console", (message) => page.problems.push(`console: ${message.text()}`));
  page.on("pageerror", (error) => page.problems.push(`exception: ${error.message}`));
  page.on("dialog", (dialog) => page.problems.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on("request", (request) => request.url().split("#")[0] === url || request.url().startsWith("data:") || page.problems.push(`request: ${request.url()}`));
  await prepare(page);
  await page.goto(url);
  return page;
}

/** Clicks `button`, and returns the text of the SVG file that the browser then saves as `name`. */
async function savedChart(button, name) {
  const file = path.join(downloads, name);
  if (isFirefox) {
    // Playwright does not pass on an ordinary Firefox's events for such a download.
    await button.click();
    const signal = AbortSignal.timeout(30_000);
    while (!fs.existsSync(file) || !fs.readFileSync(file, "utf8").endsWith("</svg>")) await sleep(50, null, { signal });
  } else {
    const [download] = await Promise.all([button.page().waitForEvent("download"), button.click()]);
    await download.saveAs(path.join(downloads, download.suggestedFilename()));
  }
  return fs.readFileSync(file, "utf8");
}

module.exports = { folder, isFirefox, launch, metaharness, open, quickStart, savedChart };
