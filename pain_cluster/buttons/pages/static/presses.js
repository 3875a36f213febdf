// What the list of tests and the page of one test share.
"use strict";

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
