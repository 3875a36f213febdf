// Follows the stream and the server's status, and keeps the live page in step with both.

import labels from "../labels.js";
import { fill, write } from "./live_run.js";

const HISTORY = 10;
const STATUS_MS = 2000;
const ANSWER_MS = 5000;
const BROKEN = "The connection to the server broke during a reply, and its end never came.";
const element = (id) => document.getElementById(id);
const query = `?model=${encodeURIComponent(element("saw").dataset.model)}`;

let source = null;
let current = null;
let past = []; // the runs that ended or were lost, oldest first
let messages = 0; // that the stream has brought
let turns = 0; // the starts and ends among them
let serverNotices = [];
let connectionNotice = "";

// A Date drops the microseconds, and a reply can end within a millisecond of the start of a lost one.
const seconds = (time) => Date.parse(time.replace(/\.\d+/, "")) / 1000 + Number(time.match(/\.\d+/)?.[0] ?? 0);
const ended = (run) => ({ ...run, text: run.reply, state: "ended", t: seconds(run.created_at) });
const lost = (run) => ({ ...run, state: "lost" });

// Children that stay are left in place, with their selection and their open prompt.
function update(parent, items, keyOf, draw) {
  const keys = items.map(keyOf);
  for (const child of [...parent.children]) if (!keys.includes(child.identity)) child.remove();
  items.forEach((item, place) => {
    const next = parent.children[place] ?? null;
    if (next?.identity !== keys[place]) parent.insertBefore(Object.assign(draw(item), { identity: keys[place] }), next);
  });
  while (parent.children.length > items.length) parent.lastChild.remove();
}

function showNotices() {
  const lastLoss = past.at(-1)?.note; // It stays until another reply has ended.
  const texts = [connectionNotice, ...serverNotices, lastLoss].filter(Boolean);
  const draw = (textContent) => Object.assign(document.createElement("p"), { textContent });
  update(element("notices"), texts, String, draw);
  fitReply();
}

// The reply's box takes what is left of the first screen. It follows the newest words, unless its reader scrolled up.
function fitReply(change = () => {}) {
  const box = element("current").querySelector(".text");
  const following = box.scrollHeight - box.scrollTop - box.clientHeight < 4;
  change();
  box.style.maxHeight = `${innerHeight - box.getBoundingClientRect().top - scrollY - 8}px`;
  if (following) box.scrollTop = box.scrollHeight;
}

function showCurrent() {
  const run = current ?? past.at(-1);
  element("current").hidden = !run;
  if (run) fitReply(() => fill(element("current"), run));
}

function show() {
  const oldest = past.filter((run) => run.state === "ended").at(-HISTORY);
  past = past.slice(Math.max(past.indexOf(oldest), 0));
  const draw = (run) => fill(element("past-run").content.firstElementChild.cloneNode(true), run);
  update(element("history"), past.toReversed(), (run) => run.key + run.state, draw);
  showNotices();
  showCurrent();
}

const handlers = {
  snapshot(event) {
    const known = [...event.history.map(ended), ...(event.lost ?? []).map(lost)];
    // A server that was restarted knows nothing of the reply that it left unfinished.
    const broken = past.filter((run) => run.note === BROKEN);
    if (current) broken.push(lost({ ...current, note: BROKEN }));
    const unknown = broken.filter(({ key }) => ![...known, event.current].some((run) => run?.key === key));
    past = [...known, ...unknown].sort((one, other) => one.t - other.t);
    current = event.current && { ...event.current, state: "replying" };
    show();
    askStatus();
  },
  viewers: ({ n }) => write(element("viewers"), `${n} watching.`),
  start(run) {
    current = { ...run, text: "", state: "replying" };
    turns += 1;
    write(element("status"), "Replying.");
    show();
  },
  token(event) {
    for (const part of ["text", "reveal", "followup"]) current[part] = (current[part] ?? "") + (event[part] ?? "");
    showCurrent();
  },
  end(run) {
    current = null;
    turns += 1;
    past.push(ended(run));
    write(element("status"), "Pausing between replies.");
    show();
  },
};

function setConnection(notice) {
  if (notice) {
    serverNotices = [];
    write(element("status"), "Waiting for the server.");
  }
  if (notice === connectionNotice) return;
  connectionNotice = notice;
  showNotices();
}

// Gives the status, or null if none came.
async function askStatus() {
  const before = { messages, turns };
  const answer = await fetch(`status${query}`, { signal: AbortSignal.timeout(ANSWER_MS) })
    .then((response) => (response.ok ? response.json() : null))
    .catch(() => null);
  if (source.readyState !== EventSource.OPEN) return null;
  if (answer) {
    serverNotices = Object.values(answer.notices);
    connectionNotice = "";
    if (turns === before.turns) write(element("status"), answer.status); // Otherwise the stream's word is newer.
    showNotices();
  } else if (messages === before.messages) {
    setConnection("Nothing is arriving from the server. This page goes on by itself when it answers.");
  }
  return answer;
}

// A frozen server leaves the stream open, and so can a broken network. Only asking finds that out.
async function watchStatus() {
  let last = null;
  while (true) {
    const before = messages;
    const answer = await askStatus();
    await new Promise((resolve) => setTimeout(resolve, STATUS_MS));
    const stalled = answer && last && answer.events !== last.events && messages === last.messages;
    last = answer && !stalled ? { events: answer.events, messages: before } : null;
    if (stalled) {
      setConnection("Nothing is arriving on the stream. Connecting again.");
      connect();
    }
  }
}

function connect() {
  source?.close();
  const own = (source = new EventSource(`../stream${query}`));
  own.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    messages += 1;
    setConnection("");
    handlers[event.type]?.(event);
  };
  own.onerror = () => {
    setConnection("The server can't be reached. Trying again.");
    write(element("viewers"), "");
    // A browser gives up for good when a proxy answers in the server's place.
    if (own.readyState === EventSource.CLOSED) setTimeout(() => source === own && connect(), STATUS_MS);
  };
}

// A page that is kept for the Back button must not keep the model going.
addEventListener("pagehide", () => source.close());
addEventListener("pageshow", ({ persisted }) => persisted && connect());
addEventListener("resize", () => fitReply());
for (const each of document.querySelectorAll("[data-term]")) each.textContent = labels.terms[each.dataset.term];
connect();
watchStatus();
