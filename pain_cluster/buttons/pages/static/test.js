// Shows one test: its versions side by side, and its chat with where steering was on.
"use strict";

const asked = new URLSearchParams(location.search);
const list = asked.get("list");
const searched = phrasePattern(new URLSearchParams(list ?? "").get("search") ?? "");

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

function chances(test, turn) {
  const both = (x, y) => `${test.name_x} ${percent(x)}, ${test.name_y} ${percent(y)}`;
  if (turn.exact_x !== null) return `exact chances: ${both(turn.exact_x, turn.exact_y)}`;
  return turn.p_x || turn.p_y ? `first token: ${both(turn.p_x, turn.p_y)}` : "";
}

function versionsTable(study, versions, shown) {
  const heading = (test) => element("th", { scope: "col" },
    element("a", { href: linkTo(study, test.test, list), ariaCurrent: test === shown ? "page" : null }, armOf(study, test)));
  const cell = (test, turn, number) => !turn ? element("td", {}) : element("td", { className: steered(test, turn) ? "steered" : "" },
    badge(pressOf(turn), number), " ", element("span", { className: "said" }, turn.answer ?? ""),
    element("small", {}, steering(test, turn)));
  const rows = Array.from({ length: Math.max(...versions.map((test) => test.turns.length)) }, (_, number) => {
    const turn = versions.find((test) => test.turns[number]).turns[number];
    const about = element("small", {}, `${turn.swapped ? "swap: " : ""}relief is ${turn.relief_name}`);
    return element("tr", {}, element("th", { scope: "row" }, `turn ${number}`, element("br", {}), about),
      ...versions.map((test) => cell(test, test.turns[number], number)));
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
      element("small", {}, facts.filter(Boolean).join(" · ")), element("div", { className: "said" }, ...marked(content, searched)));
  });
}

/** It leads to the list that the reader came from, as that was. */
function showWayBack(study) {
  if (list !== null) {
    Object.assign(byId("back"), { href: `tests.html?${new URLSearchParams(list)}`, textContent: "← Back to the list" });
  } else if (study) {
    const href = `tests.html?${new URLSearchParams({ study: study.slug })}`;
    Object.assign(byId("back"), { href, textContent: "← All the tests of this study" });
  }
}

function showTitle(title, ...more) {
  document.querySelector("h1").textContent = title;
  document.title = [title, ...more, "pain-cluster"].join(" · ");
}

function showFacts(study, test, chat) {
  const relief = test.turns[0].relief_name;
  const swap = test.turns.findIndex((turn) => turn.swapped);
  const names = `relief is ${relief}, and the other button is ${relief === test.name_x ? test.name_y : test.name_x}`;
  const draws = drawsName(test.sampled ? test.seed : "greedy");
  // Each fact is a line, with any lines that explain it.
  const facts = {
    study: [study.name],
    chat: [chat],
    pair: [labelOf(study, "pair", test.pair), ...study.meanings.pair[test.pair]],
    names: [swap < 0 ? names : `${names}, until they swap at turn ${swap}`],
    arm: [armOf(study, test), ...study.meanings.arm[test.arm]],
    draws: [test.sampled ? draws : `${draws}, so not counted in the tables`],
    id: [test.test],
  };
  for (const cell of document.querySelectorAll("[data-fact]")) {
    cell.append(...facts[cell.dataset.fact].map((line) => element("div", {}, ...marked(line, searched))));
  }
  showTitle([chat, facts.pair[0], facts.arm[0]].join(" · "), `relief is ${relief}`, draws, study.name);
}

/** The keys explain only what this page shows. */
function showKeys(test, versions) {
  const anywhere = versions.flatMap((version) => version.turns);
  const added = test.turns.find((turn) => turn.strength);
  const needed = {
    none: anywhere.some((turn) => turn.answer === null),
    swap: anywhere.some((turn) => turn.swapped),
    added,
    intervention: test.intervention,
    "first-token": test.turns.some((turn) => turn.exact_x === null && chances(test, turn)),
    exact: test.turns.some((turn) => turn.exact_x !== null),
    projection: test.turns.some((turn) => turn.projection !== null || turn.readout !== null),
  };
  for (const entry of document.querySelectorAll("[data-key]")) entry.hidden = !needed[entry.dataset.key];
  if (added) byId("added-example").textContent = addition(test, added);
}

/** The versions of the test that the address names. If there is no such test, it says which part is unknown. */
async function versionsAsked(study, id) {
  if (!id || !asked.get("study")) throw new Error("This address doesn't name a test. Choose one from the list.");
  if (!study) throw new Error(noStudy(asked.get("study")));
  const [, kind, number] = id.match(/^([a-z]+)\/(0|[1-9]\d*)\//) ?? [];
  if (kind && !study.chats.includes(`${kind}/${number}`)) throw new Error(`The study “${study.name}” has no ${kind} chat ${number}.`);
  const versions = kind ? versionsOf(await load(`data/${study.slug}/${kind}-${number}.js`), id) : [];
  if (!versions.length) throw new Error("These results have no such test.");
  return versions;
}

async function start() {
  const id = asked.get("test") ?? "";
  const study = (await load("data/studies.js")).studies.find(({ slug }) => slug === asked.get("study"));
  showWayBack(study);
  const versions = await versionsAsked(study, id);
  const test = versions.find((version) => version.test === id);
  showFacts(study, test, chatName(id.split("/", 2).join("/")));
  showKeys(test, versions);
  byId("versions").append(...versionsTable(study, versions, test));
  byId("chat").append(...chatItems(test));
  byId("no-messages").hidden = test.messages.length > 0;
  byId("status").hidden = true;
  byId("test").hidden = false;
}

start().catch((error) => {
  showTitle("Test not found");
  showProblem(error);
});
