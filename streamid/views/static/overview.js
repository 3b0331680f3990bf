// Every output's forecast as one line, and the chosen one's in full.
"use strict";

const FEW_OUTPUTS = 6; // more get a search box
const addressOf = ({ model, output }) => `#${new URLSearchParams({ model, output })}`;
const widthOf = (line) => (line.lower === null ? 0 : line.upper - line.lower);
const valueOf = (line) => figure(line.value, widthOf(line), 4);
const intervalOf = (line) =>
  line.lower === null ? NONE : `${figure(line.lower, widthOf(line))} to ${figure(line.upper, widthOf(line))}`;
const risk = (share) => (share !== null && share < 0.01 ? "<1%" : share > 0.99 ? ">99%" : percent(share));
const labelled = (label, ...children) => el("span", "", el("small", "narrow", `${label} `), ...children);

function lineCells(line, now) {
  const [first, ...others] = [
    ...(line.quality === "bad" ? line.reasons : []),
    ...line.warnings,
    ...(line.quality === "bad" ? [] : line.reasons),
  ];
  const why = first
    ? el(
        "small",
        line.warnings.includes(first) ? "warning" : "",
        first + (others.length ? `, and ${others.length} more` : ""),
      )
    : null;
  return [
    el("span", "name", el("small", "", `${line.model} / `), el("b", "", line.output)),
    el("span", "number now", el("b", "", valueOf(line)), " ", el("small", "", line.value === null ? "" : line.unit)),
    el("span", "now interval", intervalOf(line)),
    el("span", "quality", badge(line.quality), " ", why),
    labelled("Last lab", line.last_lab_time ? ago(line.last_lab_time, now) : "none yet"),
    labelled("Skill", percent(line.skill)),
  ];
}

function tally(lines) {
  const counts = ["bad", "uncertain", "good"].map((quality) => [
    quality,
    lines.filter((line) => line.quality === quality).length,
  ]);
  return counts
    .filter(([, count]) => count)
    .map(([quality, count]) => el("span", `badge ${quality}`, `${count} ${quality}`));
}

/** Rows are kept and moved, not made anew, so that one can be clicked or keep the focus during an update. */
function showOverview({ outputs, now }, chosen) {
  const list = document.getElementById("lines");
  const filter = document.getElementById("filter");
  const words = filter.value.toLowerCase().split(/\s+/);
  const matches = (line) =>
    words.every((word) => [line.model, line.output, line.quality].join(" ").toLowerCase().includes(word));
  const rows = new Map([...list.children].map((row) => [row.getAttribute("href"), row]));
  const shown = outputs.filter(matches);
  shown.forEach((line, place) => {
    const row = rows.get(addressOf(line)) ?? Object.assign(el("a", "line"), { href: addressOf(line) });
    row.setAttribute("aria-current", addressOf(line) === chosen);
    fill(row, ...lineCells(line, now));
    if (list.children[place] !== row) list.insertBefore(row, list.children[place] ?? null);
  });
  while (list.children.length > shown.length) list.lastChild.remove();
  filter.hidden = outputs.length <= FEW_OUTPUTS && !filter.value;
  document.getElementById("no-match").hidden = shown.length > 0;
  document.getElementById("overview").hidden = false;
  fill(document.getElementById("tally"), ...tally(outputs));
}

function specification([low, high]) {
  return low === null
    ? `at most ${exact(high)}`
    : high === null
      ? `at least ${exact(low)}`
      : `${exact(low)} to ${exact(high)}`;
}

function facts({ forecast: line, now }) {
  const fact = (className, title, value, ...notes) =>
    el(
      "div",
      className,
      el("dt", "", title),
      el("dd", "", ...[value].flat()),
      el("dd", "hint", notes.filter(Boolean).join(", ")),
    );
  const amount = (text) => [el("b", "", text), " ", el("small", "", text === NONE ? "" : line.unit)];
  const { score } = line;
  return [
    fact(
      "now",
      "Forecast",
      [...amount(valueOf(line)), " ", badge(line.quality)],
      line.lower !== null && `90% interval: ${intervalOf(line)}`,
    ),
    fact(
      "",
      "Last lab",
      amount(exact(line.last_lab_value)),
      line.last_lab_time ? `sampled ${ago(line.last_lab_time, now)}` : "none yet",
    ),
    fact(
      "",
      "Skill",
      percent(line.skill),
      score ? `error ${figure(score.rmse)}, the last lab's ${figure(score.last_lab_rmse)}` : "nothing scored yet",
      score?.baseline_rmse && `the baseline's ${figure(score.baseline_rmse)}`,
      score?.adaptive_rmse && `fully adaptive ${figure(score.adaptive_rmse)}`,
      line.repeatability && `repeatability ${exact(line.repeatability)}`,
    ),
    score && fact("", "Inside the interval", percent(score.coverage), `of the last ${score.labs} results`),
    line.spec && fact("now", "Risk of off-spec", risk(line.off_spec), `specification: ${specification(line.spec)}`),
    line.analyser_offset !== null && fact("", "Against its reference", amount(signed(line.analyser_offset))),
  ].filter(Boolean);
}
