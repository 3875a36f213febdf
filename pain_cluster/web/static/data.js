// Loads the files under data/, and reads their columns. Text only ever enters the page as text nodes.
"use strict";

const CODES = { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array };
const NO_ROW = () => false;
const files = new Map();

function bytesOf(base64) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(base64);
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
    const script = element("script", { src: path });
    await new Promise((done) => document.head.append(Object.assign(script, { onload: done, onerror: done })));
    script.remove();
  }
  if (!files.has(path)) throw new Error("Part of these results couldn't be loaded. Reload this page to try again.");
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

/** Tries `accepts` once on each distinct value, not once a test. */
function where(column, accepts) {
  const accepted = column.values.map(accepts);
  if (!accepted.includes(true)) return NO_ROW;
  const codes = codesOf(column);
  return (row) => accepted[codes[row]];
}

/** The rows that pass every check. `column` is any column of the table that they are about. */
function rowsWhere(column, checks) {
  const rows = [];
  const size = codesOf(column).length;
  for (let row = 0; row < size; row++) {
    let passed = 0;
    while (passed < checks.length && checks[passed](row)) passed++;
    if (passed === checks.length) rows.push(row);
  }
  return rows;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const byId = (id) => document.getElementById(id);
// toLocaleString would spend longer starting up than the filters take.
const grouped = (number) => String(number).replace(/\B(?=(\d{3})+$)/g, ",");

function showProblem(error) {
  Object.assign(byId("status"), { textContent: error.message, className: "note", hidden: false });
}
