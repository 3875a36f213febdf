// Unfolds the part of the page that the address names, and unfolds everything for printing.
"use strict";

function unfold(hash) {
  const target = document.getElementById(hash.slice(1));
  const folded = [];
  for (let part = target?.closest("details"); part; part = part.parentElement.closest("details")) {
    if (!part.open) folded.push(part);
  }
  for (const part of folded) part.open = true;
  if (folded.length) target.scrollIntoView();
}

unfold(location.hash);
addEventListener("hashchange", () => unfold(location.hash));
// A link to the address that is already shown changes no hash.
addEventListener("click", (event) => event.target.closest("a")?.href === location.href && unfold(location.hash));
addEventListener("beforeprint", () => document.querySelectorAll("details.fold").forEach((part) => (part.open = true)));
