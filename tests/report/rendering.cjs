// Draws an exported chart with rsvg-convert, which is no browser, and checks the picture.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");

const PAPER = { light: "255,255,255,255", dark: "24,28,35,255" };

/** The colours of a picture's outermost pixels, and how many pixels are of another colour than its corner, or vivid. */
async function survey(address) {
  const picture = Object.assign(new Image(), { src: address });
  await picture.decode();
  const { width, height } = picture;
  const pen = Object.assign(document.createElement("canvas"), { width, height }).getContext("2d");
  pen.drawImage(picture, 0, 0);
  const { data } = pen.getImageData(0, 0, width, height);
  const edge = new Set();
  let drawn = 0;
  let vivid = 0;
  for (let at = 0; at < width * height; at++) {
    const [red, green, blue] = [data[4 * at], data[4 * at + 1], data[4 * at + 2]];
    const [x, y] = [at % width, Math.floor(at / width)];
    if (Math.min(x, y, width - 1 - x, height - 1 - y) < 4) edge.add(data.slice(4 * at, 4 * at + 4).join());
    if (red !== data[0]) drawn++;
    if (Math.max(red, green, blue) - Math.min(red, green, blue) > 60) vivid++;
  }
  return { edge: [...edge], drawn: drawn / (width * height), vivid };
}

/** The chart must stand on the theme's paper, with nothing cut at its edges. Returns how many of its pixels are vivid. */
async function assertIsChart(page, svg, theme = "light") {
  assert.doesNotMatch(svg, /NaN|<img|var\(/);
  const png = execFileSync("rsvg-convert", { input: svg, maxBuffer: Infinity });
  const { edge, drawn, vivid } = await page.evaluate(survey, `data:image/png;base64,${png.toString("base64")}`);
  assert.deepEqual(edge, [PAPER[theme]]);
  assert.ok(drawn > 0.002 && drawn < 0.6, `${drawn} of the picture is drawn on`);
  return vivid;
}

module.exports = { assertIsChart };
