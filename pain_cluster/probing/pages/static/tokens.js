// Colours each token by its projection, for the chosen direction and layer.
const IDS = ["direction", "layer", "every", "scale", "pointed"];
const [direction, layer, every, scale, pointed] = IDS.map((id) => document.getElementById(id));
const views = JSON.parse(document.getElementById("views").textContent);
const tokens = [...document.querySelectorAll(".tokens > span")];
const BELOW = "86 180 233", ABOVE = "230 129 40";
let view;

function colour() {
  view = views.find((each) => each.direction === direction.value && each.layer === Number(layer.value));
  tokens.forEach((token, i) => {
    const share = (view.projections[i] - view.middle) / view.reach;
    const plain = token.classList.contains("unpooled") && !every.checked;
    token.style.backgroundColor = plain ? "" : `rgb(${share < 0 ? BELOW : ABOVE} / ${Math.min(Math.abs(share), 1)})`;
  });
  [...scale.children].forEach((end, i) => (end.textContent = Number((view.middle + (i - 1) * view.reach).toPrecision(3))));
  pointed.textContent = "";
}

function point(token) {
  document.querySelector(".pointed")?.classList.remove("pointed");
  token.classList.add("pointed");
  pointed.textContent = `${JSON.stringify(token.textContent)}: ${view.projections[tokens.indexOf(token)]}`;
}

document.addEventListener("pointerover", ({ target }) => target.matches(".tokens > span") && point(target));
document.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: "previousElementSibling", ArrowRight: "nextElementSibling" }[event.key];
  if (!step || event.altKey || !event.target.matches(".tokens")) return;
  event.preventDefault();
  const now = event.target.querySelector(".pointed");
  point(now ? (now[step] ?? now) : event.target.firstElementChild);
});
for (const choice of [direction, layer, every]) choice.addEventListener("change", colour);
layer.selectedIndex = layer.length >> 1;
colour();
