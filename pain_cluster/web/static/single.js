// Narrows a single page's items to those behind a count, or to those that hold a phrase.
// An item lists the filters that it fits in data-keys. It may be in a data-group, whose data-about parts speak of it too.
if (document.getElementById("list")) {
  const [search, shown, showAll, list] = ["search", "shown", "show-all", "list"].map((id) => document.getElementById(id));
  const groups = [...document.querySelectorAll("[data-group]")];
  const items = [...document.querySelectorAll("[data-keys]")].map((element) => {
    const group = element.closest("[data-group]");
    return { element, group, keys: new URLSearchParams(element.dataset.keys), parts: [element, ...(group?.querySelectorAll("[data-about]") ?? [])] };
  });
  let filters = [];

  const narrow = () => {
    const pattern = phrasePattern(search.value);
    const narrowed = Boolean(pattern || filters.length);
    const fitting = items.filter(({ keys, parts }) =>
      filters.every(([key, value]) => keys.getAll(key).includes(value)) && (!pattern || parts.some((part) => pattern.test(part.textContent))));
    const [elements, inUse] = ["element", "group"].map((key) => new Set(fitting.map((item) => item[key])));
    for (const { element } of items) element.classList.toggle("unmatched", !elements.has(element));
    for (const group of groups) Object.assign(group, { hidden: !inUse.has(group), open: narrowed });
    document.body.classList.toggle("narrowed", narrowed);
    highlightPhrase(new Set(fitting.flatMap((item) => item.parts)), pattern);
    const words = [...filters.map(([key, value]) => `${key}: ${value}`), ...(pattern ? [`with “${search.value.trim()}”`] : [])];
    const count = `${fitting.length.toLocaleString("en")} ${fitting.length === 1 ? shown.dataset.one : shown.dataset.many}`;
    shown.textContent = words.length ? `${count} (${words.join(", ")})` : count;
    showAll.hidden = !narrowed;
  };

  // A link to a heading or a term leaves the items as they are.
  const follow = () => {
    if (location.hash && !location.hash.includes("=")) return;
    filters = [...new URLSearchParams(location.hash.slice(1))];
    search.value = "";
    narrow();
    if (!filters.length) return;
    list.focus();
    list.scrollIntoView();
  };

  search.addEventListener("input", narrow);
  showAll.addEventListener("click", () => {
    [filters, search.value, location.hash] = [[], "", list.id];
    narrow();
  });
  addEventListener("hashchange", follow);
  // A link to the address that is already shown changes no hash.
  addEventListener("click", ({ target }) => target.closest("a")?.href === location.href && follow());
  narrow();
  follow();
}
