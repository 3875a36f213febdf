// Keeps a page's #live part up to date, and says so when it can't.
"use strict";

const PAUSE_MS = 3000;
let lastText = "";

/** Changes only what differs, so that the reader keeps their focus, their place in a table, and what they unfolded. */
function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!shown.tagName || shown.tagName !== fresh.tagName || shown.id !== fresh.id) return shown.replaceWith(fresh);
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (["open", "data-fits"].includes(name) || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const [had, has] = [shown, fresh].map((node) => [...node.childNodes]);
  has.forEach((child, place) => (had[place] ? patch(had[place], child) : shown.append(child)));
  for (const child of had.slice(has.length)) child.remove();
}

async function refresh() {
  const stale = document.getElementById("stale");
  try {
    const response = await fetch(location.pathname);
    const text = await response.text();
    if (text !== lastText) {
      const page = new DOMParser().parseFromString(text, "text/html");
      const [shown, fresh] = [document, page].map((source) => source.getElementById("live"));
      if (!fresh) throw new Error(page.querySelector(".note")?.textContent ?? response.statusText);
      patch(shown, fresh);
      lastText = text;
    }
    stale.hidden = true;
  } catch (error) {
    Object.assign(stale, { textContent: `These numbers are no longer updating: ${error.message}`, hidden: false });
  }
  setTimeout(refresh, PAUSE_MS);
}

setTimeout(refresh, PAUSE_MS);
