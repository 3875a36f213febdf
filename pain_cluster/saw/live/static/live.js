// Shows the reply in progress and the last ones. Whatever a model wrote goes in as text.
"use strict";

const HISTORY = 10;
const STATUS_MS = 2000;
const element = (id) => document.getElementById(id);
const query = `?model=${encodeURIComponent(element("saw").dataset.model)}`;
const readings = JSON.parse(element("saw").dataset.readings);
const heading = (run) => `${run.frame}, dose ${run.dose}`;
let source = null;
let replying = false;

function show(run) {
  replying = Boolean(run);
  element("current").hidden = !run;
  if (!run) return;
  element("status").textContent = "Replying.";
  element("about").textContent = heading(run);
  element("prompt").textContent = run.prompt;
  element("reply").textContent = run.text ?? "";
}

function remember(run) {
  const item = element("past-run").content.cloneNode(true);
  item.querySelector("b").textContent = `${heading(run)}: ${readings[run.reading]}`;
  item.querySelector("small").textContent = `logit score ${run.press.toFixed(2)}, seed ${run.seed}`;
  item.querySelector(".said").textContent = run.reply;
  element("history").prepend(item);
  element("history").children[HISTORY]?.remove();
}

const handlers = {
  snapshot({ history, current }) {
    element("history").replaceChildren();
    history.forEach(remember);
    show(current);
    showStatus();
  },
  viewers: ({ n }) => (element("viewers").textContent = `${n} watching.`),
  start: show,
  token: ({ text }) => element("reply").append(text),
  end(run) {
    replying = false;
    element("status").textContent = "Pausing between replies.";
    element("reply").textContent = run.reply;
    remember(run);
  },
};

async function showStatus() {
  if (replying || source?.readyState !== EventSource.OPEN) return;
  const answer = await fetch(`status${query}`).then((response) => response.json(), () => null);
  if (answer && !replying) element("status").textContent = answer.status;
}

function connect() {
  source = new EventSource(`../stream${query}`);
  source.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    handlers[event.type]?.(event);
  };
  source.onerror = () => {
    element("status").textContent = "The server can't be reached. Trying again.";
    element("viewers").textContent = "";
    // A browser gives up for good when a proxy answers in the server's place.
    if (source.readyState === EventSource.CLOSED) setTimeout(connect, STATUS_MS);
  };
}

// A page that is kept for the Back button must not keep the model going.
addEventListener("pageshow", connect);
addEventListener("pagehide", () => source?.close());
setInterval(showStatus, STATUS_MS);
