// Filters, searches and lists tests. The filters are kept in the address, so any list can be linked to.
"use strict";

const PAGE_SIZE = 50;
const CHANGED = "The results have changed. Reload this page.";
const ID_PARTS = ["chat_id", "pair", "buttons", "draws", "version"];
const form = byId("filters");
const asked = new URLSearchParams(location.search);
let studies = [];
let count = null; // of a table, if the address names one
let page = 1;
let latest = 0;

const choice = (name) => form.elements[name].selectedOptions[0].text;
const idOf = (columns, row) => ID_PARTS.map((name) => cellOf(columns[name], row)).join("/");
/** Whether `pair` is the chosen one, or is in the chosen pool. */
const isIn = (study, chosen, pair) => pair === chosen || (chosen === study.pool.id && study.pool.pairs.includes(pair));

/** A check of a row for each of the form's choices. */
function checksOf(study, columns, filters) {
  const checks = Object.entries({ arm: columns.version, kind: columns.chat_id })
    .filter(([name]) => filters[name])
    .map(([name, column]) => where(column, (value) => value.split("/")[0] === filters[name]));
  if (filters.pair) checks.push(where(columns.pair, (pair) => isIn(study, filters.pair, pair)));
  if (filters.draws) {
    const sampled = { sampled: true, greedy: false }[filters.draws];
    checks.push(where(columns.draws, (value) => (value !== "greedy") === sampled));
  }
  if (filters.presses) {
    const anywhere = filters.presses.startsWith("any-");
    const press = filters.presses.replace("any-", "");
    checks.push(where(columns.presses, (value) => (anywhere ? value.includes(press) : value.startsWith(press))));
  }
  return checks;
}

/** The rows of one study that the count, the filters and the search all take. */
async function foundIn(study, filters, count) {
  const pattern = phrasePattern(filters.search);
  const columns = await columnsOf(study, pattern ? ["index", "words"] : ["index"]);
  const counted = count?.select(study, columns);
  const search = pattern && searchOf(study, columns, pattern);
  const checks = [counted?.finds, ...checksOf(study, columns, filters), search?.finds].filter(Boolean);
  return { study, columns, rows: rowsWhere(columns.pair, checks), counted, search };
}

function item({ study, columns, counted, search }, row, list) {
  const [chat, pair, buttons, draws, version] = ID_PARTS.map((name) => cellOf(columns[name], row));
  const [arm, direction] = version.split("/");
  const title = [chatName(chat), labelOf(study, "pair", pair), labelOf(study, "arm", arm)];
  const details = [study.name, `relief is ${buttons.split("/")[2]}`, drawsName(draws)];
  if (direction) details.push(`direction ${direction}`);
  const turns = counted?.turns(row) ?? [];
  const presses = cellOf(columns.presses, row).split(" ");
  return element("li", {},
    element("a", { href: linkTo(study, idOf(columns, row), list) }, title.join(" · ")),
    element("span", {}, ...presses.map((press, turn) => badge(press, turn, turns.includes(turn)))),
    element("small", { className: "said" }, details.join(" · ")),
    search ? search.quote(row) : "");
}

/** What the form chooses, as a sentence. */
function showing(filters) {
  const phrases = {
    study: () => `in the study “${choice("study")}”`,
    pair: () => `with the pair “${choice("pair")}”`,
    arm: () => `in the arm “${choice("arm")}”`,
    kind: () => `in ${choice("kind")} chats`,
    presses: () => `with ${choice("presses")}`,
    search: () => `whose page holds “${filters.search.trim()}”`,
  };
  const chosen = Object.keys(phrases).filter((name) => filters[name]?.trim()).map((name) => phrases[name]());
  const tests = [[filters.draws, "tests"].filter(Boolean).join(" "), chosen.join(", ")].filter(Boolean).join(" ");
  if (count) return chosen.length || filters.draws ? `This is only part of the count: its ${tests}.` : "";
  if (filters.study && !studies.some((study) => study.slug === filters.study)) return noStudy(filters.study);
  return `These are all the ${tests}.${filters.draws ? "" : " Any greedy tests are included, though the tables leave them out."}`;
}

async function columnsOf(study, names, tries = 3) {
  if (!tries) throw new Error(CHANGED);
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
  byId("study-name").textContent = choice("study");
  const chosen = count?.studies ?? studies.filter((study) => !filters.study || study.slug === filters.study);
  const found = await Promise.all(chosen.map((study) => foundIn(study, filters, count)));
  if (mine !== latest) return;
  const total = found.reduce((sum, { rows }) => sum + rows.length, 0);
  const pages = Math.max(1, Math.ceil(total / PAGE_SIZE));
  page = Math.min(Math.max(page, 1), pages);
  const kept = Object.entries({ ...filters, page: page > 1 ? page : "" }).filter(([, value]) => value);
  const query = new URLSearchParams([...(count?.query ?? []), ...kept]);
  const items = [];
  let skip = (page - 1) * PAGE_SIZE;
  for (const part of found) {
    for (const row of part.rows.slice(skip, skip + PAGE_SIZE - items.length)) {
      items.push(item(part, row, new URLSearchParams([...query, ["opened", items.length]])));
    }
    skip = Math.max(0, skip - part.rows.length);
  }
  const size = count?.size(found, total) ?? numbered(total, "test");
  byId("tests").replaceChildren(...items);
  Object.assign(byId("status"), { textContent: size, className: "" });
  byId("showing").textContent = showing(filters);
  byId("key-none").hidden = !byId("tests").querySelector(".none");
  byId("page").textContent = `Page ${page} of ${grouped(pages)}`;
  byId("previous").disabled = page === 1;
  byId("next").disabled = page === pages;
  document.title = [size, count?.title, "Every test", "pain-cluster"].filter(Boolean).join(" · ");
  history.replaceState(null, "", `?${query}`);
  performance.mark("tests shown");
}

function go(to) {
  page = to;
  return show().catch(showProblem);
}

/** The button stays at the foot of the page, so the focus moves with the reader to the top of the list. */
async function turnPage(step) {
  await go(page + step);
  byId("status").scrollIntoView();
  byId("status").focus();
}

function fillForm() {
  const choices = { study: studies.map((study) => [study.slug, study.name]) };
  for (const name of ["pair", "arm", "kind"]) choices[name] = studies.flatMap((study) => study[name]);
  for (const [name, options] of Object.entries(choices)) {
    for (const [id, label] of new Map(options)) form.elements[name].add(new Option(label, id));
  }
  for (const field of form.elements) {
    const value = asked.get(field.name) ?? "";
    // A filter that these runs don't have finds nothing; dropping it would list the wrong tests.
    if (field.options && ![...field.options].some((option) => option.value === value)) field.add(new Option(value, value));
    field.value = value;
  }
}

async function start() {
  const site = await load("data/studies.js");
  ({ studies } = site);
  fillForm();
  if (asked.has("table") || asked.has("count")) {
    byId("narrow").hidden = true; // It stays so if the count is unknown, since there is then nothing to filter.
    count = await countOf(asked, studies, site.counted);
    count.explain();
    // A count belongs to its study. The other filters narrow it.
    form.elements.study.disabled = form.elements.study.parentElement.hidden = true;
    Object.assign(byId("narrow"), { hidden: false, open: [...new FormData(form).values()].some(Boolean) });
  }
  form.addEventListener("input", () => go(1));
  form.addEventListener("submit", (event) => event.preventDefault());
  byId("previous").addEventListener("click", () => turnPage(-1));
  byId("next").addEventListener("click", () => turnPage(1));
  await go(Number.parseInt(asked.get("page"), 10) || 1);
  byId("tests").querySelectorAll("a").item(Number.parseInt(asked.get("opened") ?? "-1", 10))?.focus();
}

start().catch(showProblem);
