// Throw-away projects, the binary, and a browser that notes every error and request.

const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "metaharness-report-"));
process.on("exit", () => fs.rmSync(scratch, { recursive: true, force: true }));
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

const launch = () => chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });

/** Opens a file. `page.problems` gathers console errors, exceptions, dialogs and requests for anything else. */
async function open(browser, file, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1200, height: 900 }, offline: true, ...options });
  const url = pathToFileURL(file).href;
  page.problems = [];
  page.on("console", (message) => page.problems.push(`console: ${message.text()}`));
  page.on("pageerror", (error) => page.problems.push(`exception: ${error.message}`));
  page.on("dialog", (dialog) => page.problems.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on("request", (request) => request.url() === url || page.problems.push(`request: ${request.url()}`));
  await page.goto(url);
  return page;
}

module.exports = { folder, launch, metaharness, open, quickStart };
