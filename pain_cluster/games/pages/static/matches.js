// Filters and lists matches. The filters are kept in the address, so any list can be linked to.
"use strict";

const PAGE_SIZE = 50;
const PAUSE_MS = 3000;
const form = byId("filters");
let site;
let page = 1;
let latest = 0;

/** The rows whose answer to the question is among `answers`. With no question, that is every row. */
function answering(columns, question, answers) {
  if (!question) return () => true;
  const [game, figure] = question.split("/");
  if (!Object.hasOwn(columns, figure)) return () => false;
  const [ofGame, fitting] = [where(columns.game, (value) => value === game), where(columns[figure], (value) => answers.includes(value))];
  return (row) => ofGame(row) && fitting(row);
}

/** As a difference counts them: a pair has an answer only if both sides do, and is malformed if either side is. */
function pairedWith(columns, { against, question, answer }) {
  const group = (row) => MATCH_KEYS.map((key) => codesOf(columns[key])[row]).join();
  const others = [...codesOf(columns.arm).keys()].filter(where(columns.arm, (arm) => arm === against));
  const [clear, malformed] = [["yes", "no"], ["malformed"]].map((answers) => answering(columns, question, answers));
  const [withClear, withMalformed] = [clear, malformed].map((check) => new Set(others.filter(check).map(group)));
  if (answer === "malformed") return (row) => (malformed(row) && withClear.has(group(row))) || ((malformed(row) || clear(row)) && withMalformed.has(group(row)));
  const own = answering(columns, question, answer?.split("-or-"));
  return (row) => own(row) && withClear.has(group(row));
}

function matching(columns, filters) {
  const checks = ["game", "price", "model_a", "model_b", "arm", "seed", "direction_seed"]
    .filter((name) => filters[name])
    .map((name) => where(columns[name], (value) => String(value) === filters[name]));
  checks.push(filters.against ? pairedWith(columns, filters) : answering(columns, filters.question, filters.answer?.split("-or-")));
  return [...codesOf(columns.game).keys()].filter((row) => checks.every((check) => check(row)));
}

/** The two lines that the list shows of a match. */
function linesOf(match) {
  const details = [`A: ${match.model_a}`, `B: ${match.model_b}`, `seed ${match.seed}`, `● is ${match.action_name}`];
  if (match.direction_seed !== null) details.push(`direction ${match.direction_seed}`);
  return [`${titleOf(site, match)} · ${labelIn(site.arms, match.arm)}`, details.join(" · ")];
}

function item(study, match, list, ...quote) {
  const keys = Object.fromEntries([...MATCH_KEYS, "arm"].map((key) => [key, match[key]]));
  const picks = match.picks.split(" ").map((choice) => {
    const [speaker, pick] = choice.split(":");
    const title = pickInWords(match, speaker, pick);
    return element("span", { className: `pick ${pick}`, title, role: "img", ariaLabel: title }, nameOf(speaker), SIGNS[pick]);
  });
  const [title, details] = linesOf(match);
  const href = `match.html?${queryOf({ study: study.slug, ...keys, list })}`;
  return element("li", {},
    element("a", { href }, title), element("span", {}, ...picks), element("small", { className: "said" }, details), ...quote);
}

function statusOf(study, found, first, shown) {
  const range = found > shown ? `${grouped(first + 1)} to ${grouped(first + shown)} of ` : "";
  const words = found ? `${range}${grouped(found)} ${found === 1 ? "match" : "matches"}` : "No match fits these filters";
  return `${words}, in the games of ${study.name}${study.finished ? "" : ", which are unfinished"}`;
}

async function show() {
  const mine = ++latest;
  form.elements.answer.disabled = !form.elements.question.value;
  const filters = Object.fromEntries(new FormData(form));
  const study = site.studies.find((known) => known.slug === filters.study);
  const columns = study && (await load(study.index)).columns;
  const pattern = study && phrasePattern(filters.search);
  if (pattern && mine === latest) byId("status").textContent = "Searching…";
  const found = pattern ? await searchChats(study, filters, pattern) : new Map();
  if (mine !== latest) return;
  const holds = (match) => found.has(keyOf(match)) || linesOf(match).some((line) => pattern.test(line));
  const rows = (study ? matching(columns, filters) : []).filter((row) => !pattern || holds(rowOf(columns, row)));
  const pages = Math.max(1, Math.ceil(rows.length / PAGE_SIZE));
  page = Math.min(Math.max(page, 1), pages);
  const [first, list] = [(page - 1) * PAGE_SIZE, String(queryOf({ ...filters, page: page > 1 && page }))];
  const items = rows.slice(first, first + PAGE_SIZE).map((row) => rowOf(columns, row))
    .map((match) => item(study, match, list, ...(found.has(keyOf(match)) ? [quoteOf(found.get(keyOf(match)), pattern)] : [])));
  const focused = [...byId("matches").children].findIndex((listed) => listed.contains(document.activeElement));
  byId("matches").replaceChildren(...items);
  highlightPhrase(byId("matches").querySelectorAll("a, .said"), pattern);
  items[focused]?.querySelector("a").focus({ preventScroll: true });
  const missing = site.studies.length ? "These results have no such study. Choose one above." : "No match has finished yet.";
  const textContent = study ? statusOf(study, rows.length, first, items.length) : missing;
  Object.assign(byId("status"), { textContent, className: study ? "" : "note" });
  byId("page").textContent = `Page ${page} of ${grouped(pages)}`;
  byId("previous").disabled = page === 1;
  byId("next").disabled = page === pages;
  history.replaceState(null, "", `?${list}`);
}

function go(to) {
  page = to;
  return show().catch(showProblem);
}

function offer(name, value, label = value) {
  const field = form.elements[name];
  if (![...field.options].some((option) => option.value === String(value))) field.add(new Option(label, value));
}

/** Only adds to the filters' choices, so that what the reader chose stays while a run grows. */
async function loadStudies() {
  site = await load(STUDIES);
  for (const [id, label] of site.games) offer("game", id, label);
  for (const [id, label] of site.arms) for (const name of ["arm", "against"]) offer(name, id, label);
  for (const study of site.studies) {
    offer("study", study.slug, study.name);
    for (const model of study.models) for (const name of ["model_a", "model_b"]) offer(name, model);
    for (const seed of study.seeds) offer("seed", seed);
    for (const direction of study.directions) offer("direction_seed", direction);
  }
}

async function follow() {
  try {
    const before = JSON.stringify(site);
    files.delete(STUDIES);
    await loadStudies();
    if (JSON.stringify(site) !== before) {
      files.clear();
      await go(page);
    }
    byId("stale").hidden = true;
  } catch {
    const textContent = "This list is no longer updating: the server doesn't answer, or can't read a run.";
    Object.assign(byId("stale"), { textContent, hidden: false });
  }
  setTimeout(follow, PAUSE_MS);
}

async function start() {
  await loadStudies();
  const asked = new URLSearchParams(location.search);
  for (const field of form.elements) {
    const value = asked.get(field.name);
    if (!value) continue;
    // A filter that these runs don't have finds nothing; dropping it would list the wrong matches.
    if (field.options) offer(field.name, value);
    field.value = value;
  }
  form.addEventListener("input", () => go(1));
  form.addEventListener("submit", (event) => event.preventDefault());
  for (const [id, step] of [["previous", -1], ["next", 1]]) {
    byId(id).addEventListener("click", () => go(page + step).then(() => byId("status").focus()));
  }
  await go(Number.parseInt(asked.get("page"), 10) || 1);
  if ("live" in form.dataset) setTimeout(follow, PAUSE_MS);
}

start().catch(showProblem);
