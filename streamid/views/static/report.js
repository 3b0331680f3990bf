// The report's figures. Each is drawn as it comes near the screen, so that a long report opens at once.
"use strict";

const LATEST_LABS = 40;

const report = JSON.parse(document.getElementById("figures").textContent);
const zone = new Zone(report.timezone);
const waiting = new Map();

/** The rows of these columns between two instants, and one beyond each, so that a line reaches the edge. */
function between(columns, start, end) {
  const after = (instant) => columns.time.findLastIndex((time) => Date.parse(time) <= instant) + 1;
  const [first, last] = [Math.max(0, after(start) - 1), after(end) + 1];
  return Object.fromEntries(Object.entries(columns).map(([name, column]) => [name, column.slice(first, last)]));
}

/** A zoomed period is drawn on its own, with a scale and dots to suit it. */
function showTrend(section, output, zoom) {
  let { figures } = output;
  if (zoom.x) {
    const [start, end] = zoom.x.map((wall) => Date.parse(zone.utc(wall)));
    const labs = figures.labs.filter((lab) => start <= Date.parse(lab.sampled_at) && Date.parse(lab.sampled_at) <= end);
    figures = {
      ...figures,
      labs,
      trend: between(figures.trend, start, end),
      last_lab: between(figures.last_lab, start, end),
    };
  }
  drawTrend(section, { ...output, figures }, zone, zoom);
  section.zoom = zoom;
  section.querySelector(".whole").setAttribute("aria-pressed", !zoom.x && !zoom.y);
  // Not at once: plotly is still busy with the gesture.
  watchZoom(section.querySelector(".trend"), (ranges) =>
    setTimeout(showTrend, 0, section, output, ranges ? { ...section.zoom, ...ranges } : {}),
  );
}

function offerPeriods(section, output) {
  const since = output.figures.labs
    .map((lab) => zone.wall(lab.sampled_at))
    .sort()
    .at(-LATEST_LABS);
  const end = zone.wall(output.figures.end);
  section.querySelector(".latest").hidden = !(since < end);
  section.querySelector(".latest").addEventListener("click", () => showTrend(section, output, { x: [since, end] }));
  section.querySelector(".whole").addEventListener("click", () => showTrend(section, output, {}));
  showTrend(section, output, {});
}

function drawNow(element) {
  waiting.get(element)?.();
  waiting.delete(element);
}

const sections = document.querySelectorAll(".output");
const curves = document.querySelectorAll(".learning");
report.outputs.forEach((output, i) => waiting.set(curves[i], () => drawLearning(curves[i], output)));
report.outputs.forEach((output, i) => {
  fill(sections[i].querySelector(".gains"), ...gainsTable(output));
  waiting.set(sections[i].querySelector(".trend"), () => offerPeriods(sections[i], output));
  waiting.set(sections[i].querySelector(".comparison"), () => drawComparison(sections[i], output, zone));
});

const watcher = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => setTimeout(drawNow, 0, entry.target)),
  { rootMargin: "300% 0px" },
);
for (const element of waiting.keys()) watcher.observe(element);
addEventListener("beforeprint", () => [...waiting.keys()].forEach(drawNow));
