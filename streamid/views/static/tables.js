// The tables about one output.
"use strict";

const TONES = {
  good: "good",
  healthy: "good",
  learned: "good",
  corrected: "good",
  uncertain: "uncertain",
  lagging: "uncertain",
  suspect: "uncertain",
  unmatched: "uncertain",
  duplicate: "unknown",
  retracted: "unknown",
  pending: "unknown",
  excluded: "unknown",
};
const MOST_MOVES = 8;

const badge = (word) => el("span", `badge ${TONES[word] ?? "bad"}`, word.replaceAll("_", " "));
const hint = (text) => el("p", "hint", text);
const empty = (text) => el("p", "empty", text);

/** `columns` maps each title to its cells' class. A cell is a text, an element or a list of them. */
function table(columns, rows) {
  const classes = Object.values(columns);
  const row = (tag, cells) => el("tr", "", ...cells.map((cell, i) => el(tag, classes[i], ...[cell].flat())));
  const head = el("thead", "", row("th", Object.keys(columns)));
  return el("div", "scroll", el("table", "", head, el("tbody", "", ...rows.map((cells) => row("td", cells)))));
}

/** From one share of the width to another. */
function bar(from, to, className = "") {
  const filled = el("i");
  filled.style.marginLeft = `${(100 * Math.min(from, to)).toFixed(1)}%`;
  filled.style.width = `${(100 * Math.abs(to - from)).toFixed(1)}%`;
  return el("span", `bar ${className}`, filled);
}

function gainsTable({ figures: { gains }, unit }) {
  if (!gains) return [empty("No lab result has been learned yet")];
  if (!gains.inputs.length) return [empty("The sensors explain nothing here: the forecast follows the labs")];
  const rows = gains.inputs.map((effect) => {
    const per = gains.units[effect.input];
    const units = per ? `${unit} per ${per}`.trim() : "";
    const interval = `${figure(effect.gain_lower)} to ${figure(effect.gain_upper)}${effect.at_bound ? ", at its bound" : ""}`;
    return [
      effect.input,
      el("span", "share", bar(0, effect.importance), percent(effect.importance)),
      effect.gain === null
        ? NONE
        : [el("b", "", signed(effect.gain)), " ", el("small", "units", units), el("small", "below", interval)],
      duration(effect.dead_time),
      duration(effect.settling_time),
    ];
  });
  const columns = {
    Input: "name",
    Importance: "",
    "Gain, with 90% interval": "number",
    "Dead time": "number",
    "Settles in": "number wide",
  };
  return [
    hint("What the data shows, not what a move would cause. A dash: the data cannot pin it down."),
    table(columns, rows),
  ];
}

function movesTable({ moves, forecast }) {
  const largest = Object.entries(moves)
    .sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]))
    .slice(0, MOST_MOVES);
  if (!largest.length)
    return [empty(forecast.value === null ? "There is no forecast to explain" : "Not worked out for this output")];
  const reach = Math.abs(largest[0][1]);
  const rows = largest.map(([name, move]) => [
    name,
    bar(0.5, 0.5 + move / (2 * reach || 1), "sides"),
    withUnit(signed(move, reach), forecast.unit),
  ]);
  return [
    hint("Against each input staying as it was when that sample was taken."),
    table({ Input: "name", "Down or up": "centre", Change: "number" }, rows),
  ];
}

function inputsTable({ inputs, now }) {
  const sickFirst = [...inputs].sort((a, b) => (a.health === "healthy") - (b.health === "healthy"));
  const reading = ({ value, unit }) => (typeof value === "string" ? value : withUnit(exact(value), unit));
  const rows = sickFirst.map((input) => [input.name, reading(input), ago(input.time, now), badge(input.health)]);
  return [table({ Input: "name", Reading: "number", Heard: "number", Health: "" }, rows)];
}

function gradesTable({ scores_by_grade: scores }) {
  const skill = (score) => percent(score.last_lab_rmse ? 1 - score.rmse / score.last_lab_rmse : null);
  const rows = Object.entries(scores).map(([grade, score]) => [
    grade,
    figure(score.rmse),
    figure(score.last_lab_rmse),
    skill(score),
    String(score.labs),
  ]);
  return [
    table(
      { Grade: "name", "streamid's error": "number", "Last lab's error": "number", Skill: "number", Results: "number" },
      rows,
    ),
  ];
}

function receiptsTable({ receipts, forecast }, zone) {
  if (!receipts.length) return [empty("No lab result has arrived since the daemon started")];
  const rows = receipts.map((receipt) => [
    receipt.sample_id ?? NONE,
    zone.text(receipt.sampled_at),
    withUnit(exact(receipt.value), forecast.unit),
    [badge(receipt.status), " ", el("small", "", zone.within(receipt.reason))],
  ]);
  return [table({ Sample: "name", Sampled: "wide", Result: "number", Status: "name" }, rows)];
}
