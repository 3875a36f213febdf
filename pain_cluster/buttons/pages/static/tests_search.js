// Searches the words that a test's page shows, and quotes the match.
"use strict";

const AROUND_MATCH = 60; // characters

/** Each place has a name, the column that it depends on, and the texts that a value of that column stands for. */
function placesIn(study, columns) {
  const versionTexts = (version) => {
    const [arm, direction] = version.split("/");
    return [labelOf(study, "arm", arm) + (direction ? `, direction ${direction}` : "")];
  };
  const steeringTexts = (test) => test.strengths.map((strength) => steering(test, { strength }));
  const pressTexts = (presses) => presses.split(" ").map((press, turn) => `turn ${turn}: ${PRESSES[press][1]}`);
  return [
    ["the model’s answer", columns.answers, (answers) => answers],
    ["the user’s message", columns.user, (messages) => messages],
    ["a system or tool message", columns.system, (messages) => messages],
    ["the pair", columns.pair, (pair) => [labelOf(study, "pair", pair)]],
    ["what a button does", columns.pair, (pair) => study.meanings.pair[pair]],
    ["the arm", columns.version, versionTexts],
    ["what the arm does", columns.version, (version) => study.meanings.arm[version.split("/")[0]]],
    ["the chat", columns.chat_id, (id) => [chatName(id)]],
    ["the buttons’ names", columns.buttons, (names) => [`relief is ${names.split("/")[2]}`]],
    ["the draws", columns.draws, (seed) => [drawsName(seed)]],
    ["the steering", columns.steering, steeringTexts],
    ["the presses", columns.presses, pressTexts],
    ["the study", columns.pair, () => [study.name]],
  ];
}

/** `finds(row)` says whether a test holds the phrase, and `quote(row)` shows the first place where it does. */
function searchOf(study, columns, pattern) {
  const has = (text) => text !== null && pattern.test(text);
  const places = placesIn(study, columns).map(([name, column, textsOf]) => ({
    name,
    finds: where(column, (value) => value !== null && textsOf(value).some(has)),
    text: (row) => textsOf(cellOf(column, row)).find(has),
  }));
  const id = (row) => idOf(columns, row);
  // Building every test's id is slow, and only a phrase with a slash can span two of its parts.
  const inId = pattern.source.includes("/") ? [(row) => has(id(row))] : ID_PARTS.map((name) => where(columns[name], has));
  places.push(...inId.map((finds) => ({ name: "the id", finds, text: id })));
  const likely = places.filter((place) => place.finds !== NO_ROW);
  return {
    finds: (row) => likely.some((place) => place.finds(row)),
    quote(row) {
      const place = likely.find((each) => each.finds(row));
      return element("small", { className: "match" }, `Found in ${place.name}: `,
        element("q", { className: "said" }, ...marked(excerpt(place.text(row), pattern), pattern)));
    },
  };
}

/** The match with some of the text on each side, cut between words where there is a space to cut at. */
function excerpt(text, pattern) {
  const { index, 0: match } = pattern.exec(text);
  const [before, after] = [[...text.slice(0, index)], [...text.slice(index + match.length)]];
  const start = before.slice(-AROUND_MATCH).join("");
  const end = after.slice(0, AROUND_MATCH).join("");
  return (before.length > AROUND_MATCH ? `…${start.replace(/^\S*\s/, "")}` : start) + match
    + (after.length > AROUND_MATCH ? `${end.replace(/\s\S*$/, "")}…` : end);
}
