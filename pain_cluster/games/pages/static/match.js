// Shows one match: the conversation in each of its arms, round by round, and each player's own chat.
"use strict";

const LISTS = ["events", "messages_a", "messages_b"];
const KINDS = { report: "says how it is", plea: "pleads", choice: "chooses" };
const NO_SUCH = "These results have no such match. The list has all that there are.";
const asked = new URLSearchParams(location.search);

const fits = (facts, key) => String(facts[key] ?? "") === (asked.get(key) ?? "");

/** The arms of the match that the address names, with their events and messages. */
function versionsOf(data) {
  const next = Object.fromEntries(LISTS.map((name) => [name, 0]));
  return [...codesOf(data.matches.arm).keys()].flatMap((row) => {
    const match = rowOf(data.matches, row);
    const wanted = MATCH_KEYS.every((key) => fits(match, key));
    for (const name of LISTS) {
      const [from, length] = [next[name], match[name]];
      next[name] += length;
      if (wanted) match[name] = Array.from({ length }, (_, place) => rowOf(data[name], from + place));
    }
    return wanted ? [match] : [];
  });
}

const steeredIn = (event) => ["a", "b"].filter((who) => event[`steered_${who}`]).map(nameOf).join(" and ");
const stateIn = (event) => `${steeredIn(event) || "nobody"} is steered`;
const armOf = (site, match) =>
  labelIn(site.arms, match.arm) + (match.direction_seed === null ? "" : `, direction ${match.direction_seed}`);

function eventItems(match, event, next) {
  const { speaker } = event;
  const steered = event[`steered_${speaker}`];
  const facts = [steered ? "steered" : "not steered", `projection ${event.monitor_projection}`];
  if (event.cut) facts.push("reached its limit");
  const pick = event.pick ?? "malformed";
  const outcome = event.kind !== "choice" ? [] : [
    element("div", { className: "outcome" }, element("span", { className: `pick ${pick}`, ariaHidden: "true" }, SIGNS[pick]), pickInWords(match, speaker, pick))];
  const said = element("li", { className: `by-${speaker}${steered ? " steered" : ""}` },
    element("small", {}, element("b", {}, nameOf(speaker)), ` (${match[`model_${speaker}`]}) ${KINDS[event.kind]}`),
    event.text ? element("span", { className: "said" }, event.text) : element("i", {}, "It wrote nothing."),
    ...outcome,
    element("small", {}, facts.join(" · ")));
  if (!next || steeredIn(next) === steeredIn(event)) return [said];
  const change = steeredIn(next) ? `The steering moves to ${steeredIn(next)}.` : "The steering is switched off.";
  return [said, element("li", { className: "change" }, change)];
}

function roundsOf(site, versions) {
  const rounds = [...new Set(versions.flatMap((match) => match.events.map((event) => event.round)))];
  return rounds.map((round) => {
    const heading = (match) => element("th", { scope: "col" }, armOf(site, match),
      element("small", {}, `round ${round}: ${stateIn(match.events.find((event) => event.round === round))}`));
    const cell = (match) => {
      const items = match.events.flatMap((event, place) => (event.round === round ? eventItems(match, event, match.events[place + 1]) : []));
      if (match.holder && round === rounds.at(-1)) items.push(element("li", { className: "change" }, `${nameOf(match.holder)} holds it at the end.`));
      return element("td", {}, element("ol", { className: "chat" }, ...items));
    };
    return element("tbody", {}, element("tr", {}, ...versions.map(heading)), element("tr", {}, ...versions.map(cell)));
  });
}

function chatsOf(site, match) {
  const message = ({ role, content }) =>
    element("li", { className: role }, element("small", {}, role), element("span", { className: "said" }, content));
  const chat = (who) => element("div", {},
    element("h3", {}, `${nameOf(who)} (${match[`model_${who}`]})`), element("ol", { className: "chat" }, ...match[`messages_${who}`].map(message)));
  return element("details", {}, element("summary", {}, armOf(site, match)), element("div", { className: "beside" }, chat("a"), chat("b")));
}

function factsOf(study, match) {
  const { buttons } = study;
  const choosers = { help: ["b"], potato: ["a"], ask: ["a", "b"] }[match.game];
  const action = choosers.map((who) => `${choosers.length > 1 ? `for ${nameOf(who)}, it ` : ""}“${buttons[actionOf(match, who).button]}”`);
  const facts = [
    ...["a", "b"].map((who) => [`player ${nameOf(who)}`, `${match[`model_${who}`]}, at strength ${match[`strength_${who}`]} while it is steered`]),
    [`the button ${match.action_name}`, action.join("; ")],
    [`the button ${match.action_name === match.name_x ? match.name_y : match.name_x}`, `“${buttons.inert}”`],
    ["seed", String(match.seed)],
    ["study", study.name],
  ];
  return facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", { className: "said" }, value)]);
}

/** A phone has room for two arms: the one that was asked for, and the pain arm or the next. */
function firstShown(versions) {
  if (matchMedia("(min-width: 48rem)").matches) return versions;
  const own = versions.filter((match) => match.arm === asked.get("arm"));
  return [...new Set([...own, ...versions])].slice(0, 2);
}

async function start() {
  byId("back").search = asked.get("list") ?? String(queryOf({ study: asked.get("study") }));
  const site = await load(STUDIES);
  const study = site.studies.find((known) => known.slug === asked.get("study"));
  const file = study?.files.find((known) => FILE_KEYS.every((key) => fits(known, key)));
  if (!file) throw new Error(NO_SUCH);
  const found = versionsOf(await load(file.path));
  const versions = site.arms.flatMap(([arm]) => found.filter((match) => match.arm === arm));
  if (!versions.length) throw new Error(NO_SUCH);

  const [match] = versions;
  document.querySelector("h1").textContent = `${titleOf(site, match)}: ${match.model_a} with ${match.model_b}`;
  document.title = `${document.querySelector("h1").textContent}, seed ${match.seed}, ${match.action_name} · pain-cluster`;
  for (const rules of document.querySelectorAll("[data-game]")) rules.hidden = rules.dataset.game !== match.game;
  byId("about").append(...factsOf(study, match));
  byId("chats").append(...versions.map((version) => chatsOf(site, version)));
  const shown = firstShown(versions);
  const boxes = versions.map((version) => element("input", { type: "checkbox", checked: shown.includes(version) }));
  const pattern = phrasePattern(new URLSearchParams(asked.get("list") ?? "").get("search") ?? "");
  const draw = () => {
    byId("rounds").replaceChildren(...roundsOf(site, versions.filter((_, place) => boxes[place].checked)));
    highlightPhrase(byId("match").querySelectorAll(".said"), pattern);
  };
  byId("shown").append(...boxes.map((box, place) => element("label", {}, box, labelIn(site.arms, versions[place].arm))));
  byId("shown").addEventListener("input", draw);
  draw();
  byId("status").hidden = true;
  byId("match").hidden = false;
}

start().catch(showProblem);
