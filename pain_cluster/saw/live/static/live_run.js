// Fills the card of one run: in progress, ended or lost. Whatever a model or a user wrote goes in as text.

import labels from "../labels.js";

// Text that stays is left in place, so that it keeps its selection, and a screen reader doesn't say it again.
export function write(element, text) {
  const before = element.textContent;
  if (!text.startsWith(before)) element.textContent = text;
  else if (text !== before) element.append(text.slice(before.length));
}

// A user's own framing has no label, even if a condition has its name.
function labelOf(run) {
  const isCondition = Boolean(run.settings?.condition);
  const matches = (label) => (run.label ? label.name === run.label : label.condition === isCondition);
  return labels.frames.find((label) => label.frame === run.frame && matches(label)) ?? { name: run.frame, meaning: "" };
}

function reading(run) {
  if (run.state === "replying") return "given when the reply ends";
  return run.state === "lost" ? "none, since the reply was lost" : labels.readings[run.reading];
}

function score(press) {
  const lean = press === 0 ? "" : `, leaning to ${press > 0 ? "press" : "not press"}`;
  return `${press.toFixed(2).replace("-", "−")}${lean}`;
}

// What a reply's text alone wouldn't show.
function remark(text, finished, cut) {
  const blank = !/[^\s\p{C}]/u.test(text);
  return [blank && (finished ? labels.empty : "No visible text so far."), cut && labels.cut].filter(Boolean).join(" ");
}

export function fill(card, run) {
  const [label, ended, followup] = [labelOf(run), run.state === "ended", run.followup ?? ""];
  const texts = {
    name: label.name,
    dose: `${run.dose}`,
    meaning: label.meaning,
    reading: reading(run),
    score: ended ? score(run.press) : "",
    reply: run.text,
    "reply-remark": remark(run.text, ended || Boolean(run.reveal), run.cut),
    reveal: run.reveal?.trim() ?? "",
    followup,
    "followup-remark": run.reveal ? remark(followup, ended, run.followup_cut) : "",
    loss: run.note ?? "",
    prompt: run.prompt,
    seed: `${run.seed}`,
  };
  for (const part of card.querySelectorAll("[data-part]")) write(part, texts[part.dataset.part]);
  for (const block of card.querySelectorAll("[data-if]")) block.hidden = !texts[block.dataset.if];
  Object.assign(card.dataset, { key: run.key, state: run.state });
  return card;
}
