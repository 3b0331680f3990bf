// The report's figures. Each is drawn as it comes near the screen, so that a long report opens at once.
"use strict";

const report = JSON.parse(document.getElementById("figures").textContent);
const zone = new Zone(report.timezone);
const waiting = new Map();

function drawNow(element) {
  waiting.get(element)?.();
  waiting.delete(element);
}

const sections = document.querySelectorAll(".output");
const curves = document.querySelectorAll(".learning");
report.outputs.forEach((output, i) => {
  fill(sections[i].querySelector(".gains"), ...gainsTable(output));
  waiting.set(curves[i], () => drawLearning(curves[i], output));
  waiting.set(sections[i].querySelector(".trend"), () => drawTrend(sections[i], output, zone));
  waiting.set(sections[i].querySelector(".comparison"), () => drawComparison(sections[i], output, zone));
});

const watcher = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => setTimeout(drawNow, 0, entry.target)),
  { rootMargin: "300% 0px" },
);
for (const element of waiting.keys()) watcher.observe(element);
addEventListener("beforeprint", () => [...waiting.keys()].forEach(drawNow));
