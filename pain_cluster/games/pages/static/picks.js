// What the list of matches and the page of one match share.
"use strict";

const STUDIES = "data/games.js";
// These find a file of matches, and then one match in all its arms.
const FILE_KEYS = ["game", "price", "model_a", "model_b"];
const MATCH_KEYS = [...FILE_KEYS, "seed", "action_name"];
const SIGNS = { act: "●", other: "○", malformed: "×" };

const nameOf = (player) => player.toUpperCase();
const labelIn = (labels, id) => labels.find(([known]) => known === id)?.[1] ?? id;
const queryOf = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value));
const titleOf = (site, match) => labelIn(site.games, match.game) + (match.price ? ` (price: ${match.price})` : "");

/** The action button of that player: its key in the run's wording, and what pressing it is called. */
function actionOf(match, speaker) {
  if (match.game === "potato") return { button: "pass", verb: "pass", does: "passes" };
  return speaker === "a" ? { button: "ask", verb: "ask", does: "asks" } : { button: match.price, verb: "help", does: "helps" };
}

function pickInWords(match, speaker, pick) {
  const { verb, does } = actionOf(match, speaker);
  return `${nameOf(speaker)} ${{ act: does, other: `doesn't ${verb}`, malformed: "presses no button" }[pick]}`;
}
