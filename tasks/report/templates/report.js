const byId = (id) => document.getElementById(id);
const cards = [...byId("gallery").children];

function arrange() {
  const type = byId("type").value;
  const direction = Number(byId("order").value);
  for (const card of cards) card.hidden = type !== "" && card.dataset.type !== type;
  byId("gallery").append(...[...cards].sort((a, b) => direction * (a.dataset.merit - b.dataset.merit)));
  document.body.classList.toggle("maps", byId("maps").checked);
}

byId("controls").addEventListener("change", arrange);
addEventListener("pageshow", arrange); // a browser may restore the controls
