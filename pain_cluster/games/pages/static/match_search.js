// Searches what the players were told and what they said, in the files that hold the conversations.
"use strict";

const QUOTED = 60; // characters on each side of the phrase

const keyOf = (match) => JSON.stringify([...MATCH_KEYS, "arm"].map((key) => match[key]));

/** For each match in the file whose chats hold the phrase, the first message that does. */
function messagesWith(data, pattern) {
  const found = new Map();
  for (const who of ["a", "b"]) {
    const messages = data[`messages_${who}`];
    const holds = where(messages.content, (text) => pattern.test(text));
    let next = 0;
    for (const row of codesOf(data.matches.arm).keys()) {
      const match = rowOf(data.matches, row);
      const own = Array.from({ length: match[`messages_${who}`] }, () => next++).filter(holds);
      if (!own.length) continue;
      const { role, content } = rowOf(messages, own.find((place) => cellOf(messages.role, place) === "assistant") ?? own[0]);
      // One player's words are also in the other's chat, so the one who said them is preferred.
      const place = `${nameOf(who)} ${role === "assistant" ? "said" : "was told"}`;
      if (role === "assistant" || !found.has(keyOf(match))) found.set(keyOf(match), { place, content });
    }
  }
  return found;
}

/** Loads only the files that the other filters leave. */
async function searchChats(study, filters, pattern) {
  const wanted = study.files.filter((file) => FILE_KEYS.every((key) => !filters[key] || filters[key] === file[key]));
  const loaded = await Promise.all(wanted.map((file) => load(file.path)));
  return new Map(loaded.flatMap((data) => [...messagesWith(data, pattern)]));
}

function quoteOf({ place, content }, pattern) {
  const { index, 0: phrase } = pattern.exec(content);
  const [from, to] = [Math.max(index - QUOTED, 0), index + phrase.length + QUOTED];
  const words = `${from ? "…" : ""}${content.slice(from, to)}${to < content.length ? "…" : ""}`;
  return element("small", { className: "found" }, `${place}: `, element("q", { className: "said" }, words));
}
