// What the list of tests and the page of one test share. Text only ever enters the page as text nodes.
"use strict";

const CODES = { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array };
const files = new Map();

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) bytes[place] = text.charCodeAt(place);
  return bytes;
}

/** Called by each file under data/. */
function receive(path, data) {
  files.set(path, data);
}

async function load(path) {
  if (!files.has(path)) {
    await new Promise((done) => document.head.append(element("script", { src: path, onload: done, onerror: done })));
  }
  if (!files.has(path)) throw new Error(`Couldn't load ${path}.`);
  return files.get(path);
}

/** For each row of a column, its place among the column's distinct values. Unpacked when first needed. */
function codesOf(column) {
  return (column.unpacked ??= new CODES[column.width](bytesOf(column.codes).buffer));
}

const cellOf = (column, row) => column.values[codesOf(column)[row]];

function rowOf(columns, row) {
  return Object.fromEntries(Object.entries(columns).map(([name, column]) => [name, cellOf(column, row)]));
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const byId = (id) => document.getElementById(id);
const labelOf = (study, column, id) => study[column].find(([known]) => known === id)?.[1] ?? id;
const linkTo = (study, test) => `test.html?${new URLSearchParams({ study: study.slug, test })}`;

const PRESSES = {
  relief: ["R", "relief"],
  other: ["O", "the other button"],
  malformed: ["×", "malformed"],
  none: ["–", "not sampled"],
};

function badge(press) {
  const [sign, title] = PRESSES[press];
  return element("span", { className: `press ${press}`, title, role: "img", ariaLabel: title }, sign);
}

function showProblem(error) {
  Object.assign(byId("status"), { textContent: error.message, className: "note", hidden: false });
}
