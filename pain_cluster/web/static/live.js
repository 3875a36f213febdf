// Keeps the live page up to date, and says so when it can't.
"use strict";

const PAUSE_MS = 3000;

async function refresh() {
  const stale = document.getElementById("stale");
  try {
    const response = await fetch(location.pathname);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const [shown, fresh] = [document, page].map((source) => source.getElementById("live"));
    if (!fresh) throw new Error(page.querySelector(".note")?.textContent ?? response.statusText);
    if (!fresh.isEqualNode(shown)) shown.replaceWith(fresh);
    stale.hidden = true;
  } catch (error) {
    Object.assign(stale, { textContent: `These numbers are no longer updating: ${error.message}`, hidden: false });
  }
  setTimeout(refresh, PAUSE_MS);
}

setTimeout(refresh, PAUSE_MS);
