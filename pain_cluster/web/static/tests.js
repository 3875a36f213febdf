// Filters, searches and lists tests. The filters are kept in the address, so any list can be linked to.
"use strict";

const PAGE_SIZE = 50;
const SEARCHED = ["answers", "said"];
const ID_PARTS = ["chat_id", "pair", "buttons", "draws", "version"];
const form = byId("filters");
let studies = [];
let page = 1;
let latest = 0;

const idOf = (columns, row) => ID_PARTS.map((name) => columns[name].values[columns[name].codes[row]]).join("/");

/** Tries `accepts` once on each distinct value, not once a test. */
function where(column, accepts) {
  const accepted = column.values.map(accepts);
  return (row) => accepted[column.codes[row]];
}

function matching({ size, columns }, filters) {
  const checks = ["pair", "arm", "kind"]
    .filter((name) => filters[name])
    .map((name) => where(columns[name], (value) => value === filters[name]));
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
  for (let row = 0; row < size; row++) if (checks.every((check) => check(row))) rows.push(row);
  return rows;
}

function item(study, columns, row) {
  const test = rowOf(columns, row);
  const title = [test.chat_id.replace("/", " chat "), labelOf(study, "pair", test.pair), labelOf(study, "arm", test.arm)];
  const details = [study.name, `relief is ${test.buttons.split("/")[2]}`, test.draws === "greedy" ? "greedy" : `seed ${test.draws}`];
  const answers = element("span", { className: "said" }, test.answers.replaceAll("\n", " | "));
  return element("li", {},
    element("a", { href: linkTo(study, idOf(columns, row)) }, title.join(" · ")),
    element("span", {}, ...test.presses.split(" ").map(badge)),
    element("small", {}, `${details.join(" · ")}${test.answers && " · "}`, answers));
}

async function show() {
  const mine = ++latest;
  const filters = Object.fromEntries(new FormData(form));
  const chosen = studies.filter((study) => !filters.study || study.slug === filters.study);
  const indexes = await Promise.all(chosen.map((study) => load(`data/${study.slug}/index.js`)));
  if (mine !== latest) return;
  const found = indexes.map((index) => matching(index, filters));
  const total = found.reduce((sum, rows) => sum + rows.length, 0);
  const pages = Math.max(1, Math.ceil(total / PAGE_SIZE));
  page = Math.min(Math.max(page, 1), pages);
  const items = [];
  let skip = (page - 1) * PAGE_SIZE;
  found.forEach((rows, place) => {
    const shown = rows.slice(skip, skip + PAGE_SIZE - items.length);
    items.push(...shown.map((row) => item(chosen[place], indexes[place].columns, row)));
    skip = Math.max(0, skip - rows.length);
  });
  byId("tests").replaceChildren(...items);
  byId("status").textContent = `${total.toLocaleString("en")} ${total === 1 ? "test" : "tests"}`;
  byId("page").textContent = `Page ${page} of ${pages.toLocaleString("en")}`;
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
