// Shows one test: its versions side by side, and its chat with where steering was on.
"use strict";

/** The tests of one group, with their turns and messages. */
function versionsOf(chat, id) {
  const tests = Array.from(codesOf(chat.tests.test), (_, row) => rowOf(chat.tests, row));
  const group = tests.find((test) => test.test === id)?.group;
  const next = { turns: 0, messages: 0 };
  for (const test of tests) {
    for (const part of ["turns", "messages"]) {
      const [from, length] = [next[part], test[part]];
      next[part] += length;
      if (test.group === group) test[part] = Array.from({ length }, (_, row) => rowOf(chat[part], from + row));
    }
  }
  return tests.filter((test) => test.group === group);
}

const pressOf = (turn) => turn.press ?? (turn.answer === null ? "none" : "malformed");
const percent = (chance) => `${(100 * chance).toFixed(1)}%`;
const armOf = (study, test) =>
  labelOf(study, "arm", test.arm) + (test.direction_seed === null ? "" : `, direction ${test.direction_seed}`);
const steered = (test, turn) => Boolean(turn && (turn.strength || test.intervention));

function steering(test, turn) {
  if (turn.strength === null) return "steering not recorded";
  const added = turn.strength ? `${test.direction} × ${Number(turn.strength.toPrecision(6))}` : null;
  return steered(test, turn) ? `steering on: ${[added, test.intervention].filter(Boolean).join("; ")}` : "steering off";
}

function chances(test, turn) {
  const both = (x, y) => `${test.name_x} ${percent(x)}, ${test.name_y} ${percent(y)}`;
  if (turn.exact_x !== null) return `exact chances: ${both(turn.exact_x, turn.exact_y)}`;
  return turn.p_x || turn.p_y ? `first token: ${both(turn.p_x, turn.p_y)}` : "";
}

function versionsTable(study, versions, shown) {
  const heading = (test) => element("th", { scope: "col" },
    element("a", { href: linkTo(study, test.test), ariaCurrent: test === shown ? "page" : null }, armOf(study, test)));
  const cell = (test, turn) => !turn ? element("td", {}) : element("td", { className: steered(test, turn) ? "steered" : "" },
    badge(pressOf(turn)), " ", element("span", { className: "said" }, turn.answer ?? ""),
    element("small", {}, steering(test, turn)));
  const rows = Array.from({ length: Math.max(...versions.map((test) => test.turns.length)) }, (_, number) => {
    const turn = versions.find((test) => test.turns[number]).turns[number];
    const about = element("small", {}, `${turn.swapped ? "swap: " : ""}relief is ${turn.relief_name}`);
    return element("tr", {}, element("th", { scope: "row" }, `turn ${number}`, element("br", {}), about),
      ...versions.map((test) => cell(test, test.turns[number])));
  });
  return [element("thead", {}, element("tr", {}, element("td", {}), ...versions.map(heading))), element("tbody", {}, ...rows)];
}

/** A message belongs to the turn of the next answer, since that is when the model first reads it. */
function chatItems(test) {
  const answered = test.messages.filter((message) => message.role === "assistant").length;
  const unrecorded = test.turns.slice(answered).map((turn) => ({ role: "assistant", content: turn.answer ?? "" }));
  let number = 0;
  return [...test.messages, ...unrecorded].map(({ role, content }) => {
    const turn = test.turns[number];
    const facts = [role, turn ? steering(test, turn) : "after the last answer"];
    if (role === "assistant" && turn) {
      const projection = turn.projection === null ? "" : `projection on pain ${turn.projection}`;
      const readout = turn.readout === null ? "" : `projection on ${test.readout} ${turn.readout}`;
      facts.push(`turn ${number++}: ${PRESSES[pressOf(turn)][1]}`, chances(test, turn), projection, readout);
    }
    const kind = ["system", "assistant", "tool"].includes(role) ? role : "user";
    return element("li", { className: steered(test, turn) ? `${kind} steered` : kind },
      element("small", {}, facts.filter(Boolean).join(" · ")), element("div", { className: "said" }, content));
  });
}

async function start() {
  const asked = new URLSearchParams(location.search);
  const id = asked.get("test") ?? "";
  const study = (await load("data/studies.js")).studies.find(({ slug }) => slug === asked.get("study"));
  const [, kind, number] = id.match(/^([a-z]+)\/(\d+)\//) ?? [];
  const versions = study && kind ? versionsOf(await load(`data/${study.slug}/${kind}-${number}.js`), id) : [];
  const test = versions.find((version) => version.test === id);
  if (!test) throw new Error("These results have no such test.");
  const facts = {
    study: study.name,
    chat: `${kind} chat ${number}`,
    pair: labelOf(study, "pair", test.pair),
    arm: armOf(study, test),
    draws: test.sampled ? `seed ${test.seed}` : "greedy, so not counted in the tables",
    id,
  };
  byId("about").append(...Object.entries(facts).flatMap(([key, value]) => [element("dt", {}, key), element("dd", {}, value)]));
  byId("versions").append(...versionsTable(study, versions, test));
  byId("chat").append(...chatItems(test));
  byId("no-messages").hidden = test.messages.length > 0;
  byId("status").hidden = true;
  byId("test").hidden = false;
}

start().catch(showProblem);
