// The live page: asks the daemon every few seconds, and keeps what the reader has chosen.
"use strict";

const EVERY = 2000;
const SOON = 200; // while older history is still being read
const PATIENCE = 8000;

const byId = (id) => document.getElementById(id);
const view = {
  chosen: null,
  span: "",
  zoom: {},
  overview: null,
  zone: null,
  heardAt: null,
  round: 0,
  timer: 0,
  dragging: false,
};

/** The answer, or its `failure` in words. */
async function ask(address) {
  try {
    const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE) });
    if (response.ok) return await response.json();
    return { failure: `streamid cannot answer (${(await response.text()).trim().slice(0, 200)}).` };
  } catch {
    return { failure: "streamid is unreachable." };
  }
}

async function refresh() {
  const round = ++view.round; // an answer to an earlier question is dropped
  clearTimeout(view.timer);
  const overview = await ask("api/overview");
  if (round !== view.round) return;
  if (!overview.failure) choose(overview);
  const output = overview.failure ? overview : await ask(outputAddress());
  if (round !== view.round) return;
  view.timer = setTimeout(refresh, output.complete === false ? SOON : EVERY);
  if (overview.failure) return showCutOff(overview.failure);
  showPlant(overview, output);
  byId("output").hidden = Boolean(output.failure);
  if (!output.failure) showOutput(output);
}

function choose({ outputs, timezone }) {
  if (view.overview?.timezone !== timezone) view.zone = new Zone(timezone);
  const addresses = outputs.map(addressOf);
  const chosen = [location.hash, view.chosen, addresses[0]].find((address) => addresses.includes(address));
  if (chosen !== view.chosen) Object.assign(view, { chosen, zoom: {} });
}

function outputAddress() {
  const query = new URLSearchParams(view.chosen.slice(1));
  if (view.zoom.x) {
    const [start, end] = view.zoom.x.map((wall) => view.zone.utc(wall)).sort();
    query.set("start", start);
    query.set("end", new Date(Date.parse(end) + 1).toISOString());
  } else if (view.span) query.set("span", view.span);
  return (byId("json").href = `api/output?${query}`);
}

function showAlarm(sentences, isCutOff) {
  fill(byId("alarm"), sentences.join(" "));
  byId("alarm").hidden = !sentences.length;
  document.body.classList.toggle("cut-off", isCutOff);
}

/** What was good a while ago is not known to be good now. */
function showCutOff(failure) {
  const since = view.heardAt
    ? [`Nothing here is current: it was last heard at ${view.zone.text(view.heardAt, true)}.`]
    : [];
  showAlarm([failure, ...since, "Trying again…"], true);
  for (const stale of document.querySelectorAll(".line .badge, #facts .badge, #inputs .badge")) {
    stale.replaceWith(el("span", "badge unknown", "unknown"));
  }
  byId("tally").replaceChildren();
}

function showPlant(overview, { forecast, now = overview.now, failure }) {
  // The chosen output was read a moment later, and must not be shown with two values.
  const outputs = overview.outputs.map((line) => (forecast && addressOf(line) === view.chosen ? forecast : line));
  Object.assign(view, { overview: { ...overview, outputs, now }, heardAt: new Date().toISOString() });
  showAlarm([...overview.problems, ...(failure ? [failure] : [])], false);
  const instance = overview.instance === "streamid" ? "" : overview.instance;
  document.title = instance ? `${instance} · streamid` : "streamid";
  fill(byId("instance"), instance);
  const time = now ? view.zone.text(now, true) : "no reading yet";
  fill(byId("clock"), `${overview.clock === "data" ? "Data clock: " : ""}${time}, ${view.zone.name}`);
  showOverview(view.overview, view.chosen);
}

function showOutput(output) {
  const { forecast, figures } = output;
  const subject = { figures, unit: forecast.unit };
  const section = byId("output");
  const isNew = section.dataset.shown !== view.chosen;
  byId("loading").hidden = output.complete;
  byId("by-grade").hidden = !Object.keys(output.scores_by_grade).length;
  fill(byId("name"), el("small", "", `${forecast.model} / `), forecast.output);
  fill(byId("facts"), ...facts(output));
  fill(byId("reasons"), ...[...forecast.warnings, ...forecast.reasons].map((reason) => el("li", "", reason)));
  const tables = {
    ".gains": gainsTable(subject),
    "#moves": movesTable(output),
    "#inputs": inputsTable(output),
    "#grades": gradesTable(output),
    "#receipts": receiptsTable(output, view.zone),
  };
  for (const [selector, content] of Object.entries(tables)) {
    const place = section.querySelector(selector);
    const { scrollTop = 0, scrollLeft = 0 } = (!isNew && place.querySelector(".scroll")) || {};
    fill(place, ...content);
    if (scrollTop || scrollLeft) place.querySelector(".scroll")?.scrollTo(scrollLeft, scrollTop);
  }
  showControls();
  if (view.dragging) return;
  drawTrend(section, subject, view.zone, view.zoom);
  drawComparison(section, subject, view.zone);
  section.dataset.shown = view.chosen;
  watchZoom(section.querySelector(".trend"), (ranges) => look({ zoom: ranges ? { ...view.zoom, ...ranges } : {} }));
}

function showControls() {
  byId("unzoom").hidden = !view.zoom.x && !view.zoom.y;
  for (const button of document.querySelectorAll("[data-span]")) {
    button.setAttribute("aria-pressed", !view.zoom.x && button.dataset.span === view.span);
  }
}

/** A zoomed period is asked for anew, and so comes in finer detail. */
function look(change) {
  Object.assign(view, change);
  showControls();
  refresh();
}

byId("spans").addEventListener("click", ({ target }) => {
  if (target.matches("button")) look({ zoom: {}, span: target.dataset.span ?? view.span });
});
byId("filter").addEventListener("input", () => {
  if (!document.body.classList.contains("cut-off")) showOverview(view.overview, view.chosen);
});
addEventListener("hashchange", async () => {
  await refresh();
  byId("facts").scrollIntoView({ block: "nearest", behavior: "smooth" });
});
// Redrawing under a held mouse button would cancel the drag.
addEventListener("mousedown", ({ target }) => (view.dragging = Boolean(target.closest?.(".plot"))), true);
for (const type of ["mouseup", "contextmenu", "blur"])
  addEventListener(type, () => (view.dragging = false), type !== "blur");
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
