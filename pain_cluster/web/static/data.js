// What the list of tests and the page of one test share. Text only ever enters the page as text nodes.
"use strict";

const received = new Map();
const loading = new Map();

/** Called by each file under data/. */
function receive(path, data) {
  received.set(path, data);
}

function load(path) {
  if (!loading.has(path)) {
    loading.set(path, new Promise((resolve, reject) => {
      const fail = () => {
        loading.delete(path);
        reject(new Error(`Couldn't load ${path}.`));
      };
      const onload = () => (received.has(path) ? resolve(received.get(path)) : fail());
      document.head.append(element("script", { src: path, onload, onerror: fail }));
    }));
  }
  return loading.get(path);
}

/** One row of a set of columns, each stored as its distinct values and a code a row. */
function rowOf(columns, row) {
  return Object.fromEntries(Object.entries(columns).map(([name, column]) => [name, column.values[column.codes[row]]]));
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const byId = (id) => document.getElementById(id);
const labelOf = (study, column, id) => study[column].find(([known]) => known === id)[1];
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
