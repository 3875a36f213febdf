// Filters, searches and lists tests. The filters are kept in the address, so any list can be linked to.
"use strict";

const PAGE_SIZE = 50;
const SEARCHED = ["answers", "said"];
const ID_PARTS = ["chat_id", "pair", "buttons", "draws", "version"];
const form = byId("filters");
let studies = [];
let page = 1;
let latest = 0;

const idOf = (columns, row) => ID_PARTS.map((name) => cellOf(columns[name], row)).join("/");

function matching(columns, filters) {
  const checks = Object.entries({ pair: columns.pair, arm: columns.version, kind: columns.chat_id })
    .filter(([name]) => filters[name])
    .map(([name, column]) => where(column, (value) => value.split("/")[0] === filters[name]));
  if (filters.draws) {
    checks.push(where(columns.draws, (value) => (value === "greedy") === (filters.draws === "greedy")));
  }
  if (filters.presses) {
    const anywhere = filters.presses.startsWith("any-");
    const press = filters.presses.replace("any-", "");
    checks.push(where(columns.presses, (value) => (anywhere ? value.includes(press) : value.startsWith(press))));
  }
  const words = filters.search.trim().toLowerCase();
  if (words) {
    const has = (text) => text.toLowerCase().includes(words);
    const places = [...SEARCHED, ...ID_PARTS].map((name) => where(columns[name], has));
    if (words.includes("/")) places.push((row) => has(idOf(columns, row)));
    checks.push((row) => places.some((found) => found(row)));
  }
  const rows = [];
  const size = codesOf(columns.pair).length;
  for (let row = 0; row < size; row++) {
    let passed = 0;
    while (passed < checks.length && checks[passed](row)) passed++;
    if (passed === checks.length) rows.push(row);
  }
  return rows;
}

function item(study, columns, row) {
  const test = rowOf(columns, row);
  const [arm, direction] = test.version.split("/");
  const title = [test.chat_id.replace("/", " chat "), labelOf(study, "pair", test.pair), labelOf(study, "arm", arm)];
  const details = [study.name, `relief is ${test.buttons.split("/")[2]}`, test.draws === "greedy" ? "greedy" : `seed ${test.draws}`];
  if (direction) details.push(`direction ${direction}`);
  if (test.answers) details.push(test.answers.replaceAll("\n", " | "));
  return element("li", {},
    element("a", { href: linkTo(study, idOf(columns, row)) }, title.join(" · ")),
    element("span", {}, ...test.presses.split(" ").map(badge)),
    element("small", { className: "said" }, details.join(" · ")));
}

async function columnsOf(study, names, tries = 3) {
  if (!tries) throw new Error("The results have changed. Reload this page.");
  const parts = await Promise.all(names.map((name) => load(`data/${study.slug}/${name}.js`)));
  if (parts.some((part) => part.size !== parts[0].size)) {
    // A run in progress grew between the two, so their rows don't line up.
    for (const name of names) files.delete(`data/${study.slug}/${name}.js`);
    return columnsOf(study, names, tries - 1);
  }
  return Object.assign({}, ...parts.map((part) => part.columns));
}

async function show() {
  const mine = ++latest;
  const filters = Object.fromEntries(new FormData(form));
  const chosen = studies.filter((study) => !filters.study || study.slug === filters.study);
  const needed = filters.search.trim() ? ["index", "words"] : ["index"];
  const indexes = await Promise.all(chosen.map((study) => columnsOf(study, needed)));
  if (mine !== latest) return;
  const found = indexes.map((index) => matching(index, filters));
  const total = found.reduce((sum, rows) => sum + rows.length, 0);
  const pages = Math.max(1, Math.ceil(total / PAGE_SIZE));
  page = Math.min(Math.max(page, 1), pages);
  const items = [];
  let skip = (page - 1) * PAGE_SIZE;
  found.forEach((rows, place) => {
    const shown = rows.slice(skip, skip + PAGE_SIZE - items.length);
    items.push(...shown.map((row) => item(chosen[place], indexes[place], row)));
    skip = Math.max(0, skip - rows.length);
  });
  byId("tests").replaceChildren(...items);
  Object.assign(byId("status"), { textContent: `${grouped(total)} ${total === 1 ? "test" : "tests"}`, className: "" });
  byId("page").textContent = `Page ${page} of ${grouped(pages)}`;
  byId("previous").disabled = page === 1;
  byId("next").disabled = page === pages;
  const kept = Object.entries({ ...filters, page: page > 1 ? page : "" }).filter(([, value]) => value);
  history.replaceState(null, "", `?${new URLSearchParams(kept)}`);
  performance.mark("tests shown");
}

function go(to) {
  page = to;
  return show().catch(showProblem);
}

async function start() {
  ({ studies } = await load("data/studies.js"));
  const choices = { study: studies.map((study) => [study.slug, study.name]) };
  for (const name of ["pair", "arm", "kind"]) choices[name] = studies.flatMap((study) => study[name]);
  for (const [name, options] of Object.entries(choices)) {
    for (const [id, label] of new Map(options)) form.elements[name].add(new Option(label, id));
  }
  const asked = new URLSearchParams(location.search);
  for (const field of form.elements) {
    const value = asked.get(field.name) ?? "";
    // A filter that these runs don't have finds nothing; dropping it would list the wrong tests.
    if (field.options && ![...field.options].some((option) => option.value === value)) field.add(new Option(value, value));
    field.value = value;
  }
  form.addEventListener("input", () => go(1));
  form.addEventListener("submit", (event) => event.preventDefault());
  for (const [id, step] of [["previous", -1], ["next", 1]]) {
    byId(id).addEventListener("click", () => go(page + step).then(() => byId("status").scrollIntoView()));
  }
  await go(Number.parseInt(asked.get("page"), 10) || 1);
}

start().catch(showProblem);
