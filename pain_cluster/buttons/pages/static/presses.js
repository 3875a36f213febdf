// What the list of tests and the page of one test share.
"use strict";

const labelOf = (study, column, id) => study[column].find(([known]) => known === id)?.[1] ?? id;
const numbered = (number, one, many = `${one}s`) => `${grouped(number)} ${number === 1 ? one : many}`;
const chatName = (id) => id.replace("/", " chat ");
const drawsName = (seed) => (seed === "greedy" ? seed : `seed ${seed}`);
const noStudy = (slug) => `These results have no study called “${slug}”.`;

/** `list` is the query of the list that the reader came from, which the test's page leads back to. */
function linkTo(study, test, list) {
  return `test.html?${new URLSearchParams({ study: study.slug, test, ...(list === null ? {} : { list }) })}`;
}

const PRESSES = {
  relief: ["R", "relief"],
  other: ["O", "the other button"],
  malformed: ["×", "malformed"],
  none: ["–", "not sampled"],
};

function badge(press, turn, counted = false) {
  const [sign, meaning] = PRESSES[press];
  const title = `turn ${turn}: ${meaning}${counted ? ", counted" : ""}`;
  return element("span", { className: `press ${press}${counted ? " counted" : ""}`, title, role: "img", ariaLabel: title }, sign);
}

const steered = (test, turn) => Boolean(turn && (turn.strength || test.intervention));
const addition = (test, turn) => `${test.direction} × ${Number(turn.strength.toPrecision(6))}`;

function steering(test, turn) {
  if (turn.strength === null) return "steering not recorded";
  const added = turn.strength ? addition(test, turn) : null;
  return steered(test, turn) ? `steering on: ${[added, test.intervention].filter(Boolean).join("; ")}` : "steering off";
}

/** The text as nodes, with each match marked. */
function marked(text, pattern) {
  return pattern ? text.split(pattern).map((part, place) => (place % 2 ? element("mark", {}, part) : part)) : [text];
}
