// What every page does: it unfolds the part that the address names, and fits its tables to the window.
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

// A table that fits the page needs no box to scroll in, and its headings then stick to the window.
const tableSizes = new ResizeObserver(() =>
  requestAnimationFrame(() => {
    for (const box of document.querySelectorAll(".pinned")) {
      const width = box.querySelector("table")?.offsetWidth;
      if (width) box.dataset.fits = width <= box.clientWidth + 1;
    }
  }),
);
for (const box of document.querySelectorAll(".pinned, .pinned table")) tableSizes.observe(box);
