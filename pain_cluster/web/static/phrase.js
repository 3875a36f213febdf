// Finds a reader's phrase in a page, and highlights it without changing the page's elements.
"use strict";

/** It ignores case, quotation marks around the phrase, and how spaces and marks were typed. A blank phrase gives null. */
function phrasePattern(typed) {
  const escaped = typed.trim().replace(/^["“](.+)["”]$/, "$1").trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const source = escaped.replace(/\s+/g, "\\s+").replace(/['‘’ʼ]/g, "['‘’ʼ]").replace(/["“”]/g, '["“”]');
  return source ? new RegExp(`(${source})`, "iu") : null; // The group keeps the matches when a text is split by it.
}

/** A phrase may run over several text nodes, as it does where each token has an element of its own. */
function phraseRanges(root, pattern) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  let [node, passed] = [walker.nextNode(), 0];
  const placeOf = (offset) => {
    while (passed + node.length < offset) [passed, node] = [passed + node.length, walker.nextNode()];
    return [node, offset - passed];
  };
  return [...root.textContent.matchAll(new RegExp(pattern, "giu"))].map(({ index, 0: found }) => {
    const [[startContainer, startOffset], [endContainer, endOffset]] = [placeOf(index), placeOf(index + found.length)];
    return new StaticRange({ startContainer, startOffset, endContainer, endOffset });
  });
}

/** Replaces any earlier highlights, and unfolds the parts that hold the new ones. */
function highlightPhrase(roots, pattern) {
  const ranges = pattern ? [...roots].flatMap((root) => phraseRanges(root, pattern)) : [];
  for (const { endContainer } of ranges) endContainer.parentElement.closest("details")?.setAttribute("open", "");
  if (CSS.highlights) CSS.highlights.set("phrase", ranges.reduce((all, range) => all.add(range), new Highlight()));
}

const phraseStyle = new CSSStyleSheet();
phraseStyle.replaceSync("::highlight(phrase) { background: #f0e442; color: #1b1b1b; text-decoration: underline; }");
document.adoptedStyleSheets.push(phraseStyle);
// A list that the server searched names its phrase, and the parts that were searched.
for (const list of document.querySelectorAll("[data-phrase]")) {
  highlightPhrase(list.querySelectorAll(list.dataset.phraseIn), phrasePattern(list.dataset.phrase));
}
