// Links to a run's candidates and trials. A place is `{candidate}`, with `case` and perhaps `repeat` for its trials, or
// with `try` for a trial of its proposer. Its address is a fragment such as `#candidate=c0002&case=tickets/17&repeat=0`.

// A notebook's frame has no address to share, and its history is the notebook's.
const hasAddress = location.protocol !== "about:";
// The elements from which places were opened, so that Back can return the focus. An entry of the history holds an index.
const departures = [];
const visitId = Math.random();

const fragmentOf = (place) => `#${new URLSearchParams(place)}`.replaceAll("%2F", "/");

function placeInAddress() {
  const place = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return place.candidate ? place : null;
}

function placeLink(spec, place, ...parts) {
  const onclick = (event) => {
    // With a modifier, the browser opens a new tab or window.
    if (hasAddress && (event.ctrlKey || event.metaKey || event.shiftKey)) return;
    event.preventDefault();
    goToPlace(place);
  };
  return el(spec, { href: fragmentOf(place), onclick }, ...parts);
}

/** Opens a candidate from elsewhere on the page, and with `caseName` its trials of that case. */
function openCandidate(candidate, caseName) {
  goToPlace(caseName === undefined ? { candidate } : { candidate, case: caseName });
}

function goToPlace(place) {
  const isFromWithin = browser.contains(document.activeElement);
  if (hasAddress && location.hash !== fragmentOf(place)) {
    const departure = departures.push(document.activeElement) - 1;
    history.replaceState({ visitId, departure, candidate: memory.candidate }, "");
    history.pushState(null, "", fragmentOf(place));
  }
  showPlace(place);
  scrollToPlace(isFromWithin);
}

/** What a place comes down to: its first trial, the note that there is none, or the candidate's name. */
function placeTarget() {
  return detail.querySelector("details[open] > summary") ?? detail.querySelector(".one-case") ?? detail.querySelector("h3");
}

function showPlace(place) {
  memory.candidate = place.candidate;
  showCandidate(place);
  placeTarget().focus({ preventScroll: true });
}

function scrollToPlace(isFromWithin) {
  const isStacked = matchMedia("(max-width: 760px)").matches;
  // Beside the list, the page stays still while the reader goes through the candidates.
  if (isStacked || !isFromWithin) (isStacked ? detail : browser).scrollIntoView();
  const target = placeTarget();
  (target.closest("details") ?? target).scrollIntoView({ block: "nearest" });
}

/** Takes the trial out of the address when the reader turns to something else, so that a reload does not reopen it. */
function leaveTrial() {
  const place = placeInAddress();
  if (place) history.replaceState(history.state, "", fragmentOf({ candidate: place.candidate }));
}

/** Follows Back, Forward and a pasted link. At any other entry of the history, the browser itself restores the scroll. */
function followAddress() {
  const place = placeInAddress();
  if (place) {
    showPlace(place);
    scrollToPlace(false);
  } else if (history.state) {
    memory.candidate = history.state.candidate;
    showCandidate({ candidate: memory.candidate });
    if (history.state.visitId === visitId) departures[history.state.departure].focus({ preventScroll: true });
  }
}

if (browser) {
  addEventListener("hashchange", followAddress);
  const place = placeInAddress();
  // A watched page reloads every few seconds, and must stay where the reader has scrolled to.
  const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";
  if (place) showPlace(place);
  else showCandidate({ candidate: memory.candidate });
  if (place && !isReload) scrollToPlace(false);
}
