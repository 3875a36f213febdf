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

document.addEventListener("pointerover", ({ target }) => {
  const i = tokens.indexOf(target);
  if (i >= 0) pointed.textContent = `${JSON.stringify(target.textContent)}: ${view.projections[i]}`;
});
for (const choice of [direction, layer, every]) choice.addEventListener("change", colour);
layer.selectedIndex = layer.length >> 1;
colour();
