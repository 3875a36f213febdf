// Finds the tests behind a count in a table. What each count counts is decided in counts.py and counted.py.
"use strict";

const ROW_KEY = "row.";
const UNITS = {
  chat: ["chats", (chat) => chat],
  "chat index": ["chat indices", (chat) => chat.split("/")[1]],
  direction: ["directions", (_, direction) => direction],
};

/** An entry of its own, and never one that every object has, such as "constructor". */
const entryOf = (object, name) => (Object.hasOwn(object ?? {}, name) ? object[name] : undefined);

/** The count that an address names, as the list needs it. `counted` has the name of each table's file. */
async function countOf(address, studies, counted) {
  const study = studies.find(({ slug }) => slug === address.get("study"));
  if (!study) throw new Error(noStudy(address.get("study") ?? ""));
  const name = entryOf(counted, address.get("table"));
  const file = name && (await load(`data/${study.slug}/${name}.js`));
  const table = entryOf(file?.tables, address.get("table"));
  const count = entryOf(table?.counts, address.get("count"));
  const query = [...address].filter(([key]) => ["study", "table", "count"].includes(key) || key.startsWith(ROW_KEY));
  const keys = query.filter(([key]) => key.startsWith(ROW_KEY)).map(([key, value]) => [key.slice(ROW_KEY.length), value]);
  if (!count || !keys.every(([key]) => entryOf(file.columns, key))) throw new Error("These results have no such count.");

  const { columns } = file;
  const found = rowsCounted(columns, count, keys);
  const held = Object.keys(file.sizes).map((slug) => studies.find((each) => each.slug === slug));
  const turnsOf = (rows) => [...new Set(rows.map((row) => cellOf(columns.turn, row)))];
  return {
    query,
    title: table.title,
    studies: held,
    explain: () => explainCount(study, address.get("table"), count, keys, file),
    select(each, index) {
      // A run in progress may have grown between the two files, and then their rows don't line up.
      if (file.sizes[each.slug] !== codesOf(index.pair).length) throw new Error(CHANGED);
      const tests = found.get(each.slug) ?? new Map();
      return { finds: (place) => tests.has(place), rows: (place) => tests.get(place), turns: (place) => turnsOf(tests.get(place)) };
    },
    /** Such as "12 tests", "31 answers in 12 tests" or "5 chats, with 40 tests". */
    size(parts, total) {
      const tests = numbered(total, "test");
      if (count.unit === "test") return tests;
      const each = (values) => parts.flatMap((part) => part.rows.flatMap((place) => values(part, place)));
      if (count.unit === "answer") return `${numbered(each((part, place) => part.counted.turns(place)).length, "answer")} in ${tests}`;
      const [many, unitOf] = UNITS[count.unit];
      const units = each((part, place) => part.counted.rows(place)
        .map((row) => unitOf(cellOf(part.columns.chat_id, place), columns.direction && cellOf(columns.direction, row))));
      return `${numbered(new Set(units).size, count.unit, many)}, with ${tests}`;
    },
  };
}

/** The rows that have the keys and the count's flags, by their study and then by their test's place in its index. */
function rowsCounted(columns, count, keys) {
  const checks = keys.map(([key, wanted]) => where(columns[key], (value) =>
    // In an address, no direction is written as nothing. But an answer may really be empty.
    (value === null ? wanted === "" && key !== "answer" : String(value) === wanted)));
  checks.push(where(columns.flags, (flags) => (flags & count.flags) === count.flags));
  const found = new Map(columns.study.values.map((slug) => [slug, new Map()]));
  for (const row of rowsWhere(columns.flags, checks)) {
    const [tests, place] = [found.get(cellOf(columns.study, row)), cellOf(columns.place, row)];
    tests.set(place, [...(tests.get(place) ?? []), row]);
  }
  return found;
}

function explainCount(study, table, count, keys, { tables, labels, headings }) {
  // A contrast's words already name its two sides.
  const inContrast = keys.some(([key]) => key === "contrast");
  const facts = keys.filter(([key]) => !(inContrast && ["of", "against"].includes(key))).map(([key, value]) => {
    const label = entryOf(entryOf(labels, key), value) ?? (value || "none");
    if (key === "answer") return [key, element("q", { className: "said" }, value)];
    const pooled = key === "pair" && value === study.pool.id ? study.pool.pairs.map((pair) => labelOf(study, "pair", pair)) : [];
    return [headings[key] ?? key, pooled.length ? `${label}: ${pooled.join(", ")}` : label];
  });
  const link = element("a", { href: `statistics.html#${study.slug}_${table}` }, tables[table].title);
  byId("count-words").append("This list is from the table ", link, `. It counts ${count.words}.`);
  byId("count-row").append(...[["study", study.name], ...facts].flatMap(([key, value]) => [element("dt", {}, key), element("dd", {}, value)]));
  byId("count-study").href = `tests.html?${new URLSearchParams({ study: study.slug })}`;
  byId("count").hidden = byId("key-counted").hidden = false;
}
