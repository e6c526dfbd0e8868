const byId = (id) => document.getElementById(id);
const gallery = byId("gallery");
const SCRIPT_PAIRS = Number(gallery.dataset.scriptPairs);
const RANKS = { wrong: 0, "partly right": 1, "not judged": 2, right: 3 };
const pairs = JSON.parse(byId("lines").textContent).map(([id, type, caption, grade, measure, merit, references], row) => (
  { row, id, type, caption, grade, measure, merit, references, text: `${id} ${caption}`.toLowerCase() }
));
const scripts = new Map(); // number → a promise of its pairs' details
const received = new Map();

function pictures(number, details) {
  received.set(number, details);
}

// A page that is opened from the disk may load scripts, though it may not fetch.
function load(number) {
  if (!scripts.has(number)) {
    scripts.set(number, received.has(number) ? Promise.resolve() : new Promise((done) => {
      const src = `${gallery.dataset.folder}/${number}.js`;
      document.head.append(Object.assign(document.createElement("script"), { src, onload: done, onerror: done }));
    }));
  }
  return scripts.get(number).then(() => received.get(number));
}

function element(tag, textContent) {
  return Object.assign(document.createElement(tag), { textContent });
}

function outline(svg, { box: [x, y, right, bottom], kind, label, score }) {
  const [shape, title] = ["rect", "title"].map((tag) => document.createElementNS(svg.namespaceURI, tag));
  for (const [name, value] of Object.entries({ class: kind, x, y, width: right - x, height: bottom - y })) shape.setAttribute(name, value);
  title.textContent = [kind, label, score].filter(Boolean).join(" ");
  shape.append(title);
  return shape;
}

function weighted(word, [before, difference, after] = [0, 0, 0]) {
  const span = element("span", word);
  if (before + difference + after) {
    span.title = `before ${before}%, difference ${difference}%, after ${after}%`;
    span.style.cssText = `--a:${before}%;--b:${100 - after}%`;
  }
  return span;
}

function addDetails(card, pair, details) {
  const part = (selector) => card.querySelector(selector);
  if (!details) {
    part(".images").replaceWith(element("p", `Its pictures are in the folder ${gallery.dataset.folder}. Keep that beside this file.`));
    return;
  }
  card.querySelectorAll("img:not(.map)").forEach((image, side) => { image.src = details.images[side]; });
  details.maps.forEach((src, side) => Object.assign(card.querySelectorAll(".map")[side], { src, hidden: false }));
  part("svg").setAttribute("viewBox", `0 0 ${details.size[1]} ${details.size[0]}`);
  part("svg").append(...details.outlines.map((one) => outline(part("svg"), one)));
  if (pair.caption) part(".caption").replaceChildren(...pair.caption.split(" ").flatMap((word, place) => [weighted(word, details.weights[place]), " "]));
  if (details.probability !== null) part(".facts").append(`${part(".facts").textContent && " · "}probability of change ${details.probability.toFixed(2)}`);
  if (details.unfamiliar) part(".facts").append(" ", element("strong", "Unlike the training images."));
  part(".skeleton").hidden = !details.skeleton.length;
  part(".skeleton").append(...details.skeleton.flatMap(([word, chance]) => [element("span", `${word} ${chance.toFixed(2)}`), " "]));
}

function cardOf(pair) {
  const card = byId("card").content.firstElementChild.cloneNode(true);
  const facts = [pair.type, pair.measure && `${pair.measure} ${pair.merit.toFixed(1)}`].filter(Boolean).join(" · ");
  const texts = { id: pair.id, grade: pair.grade, caption: pair.caption || "(no words)", facts };
  for (const [name, text] of Object.entries(texts)) card.querySelector(`.${name}`).textContent = text;
  Object.assign(card.dataset, { grade: pair.grade, merit: pair.merit });
  card.querySelector(".references").append(...pair.references.map((text) => element("li", text)));
  load(Math.floor(pair.row / SCRIPT_PAIRS)).then((all) => addDetails(card, pair, all?.[pair.row % SCRIPT_PAIRS]));
  return card;
}

function chosen() {
  const [query, grade, type, order] = ["search", "grade", "type", "order"].map((id) => byId(id).value);
  const wanted = query.trim().toLowerCase();
  const words = wanted.split(/\s+/);
  const isNamed = (pair) => pair.id.toLowerCase() === wanted;
  return pairs
    .filter((pair) => (!grade || pair.grade === grade) && (!type || pair.type === type) && words.every((word) => pair.text.includes(word)))
    .sort((a, b) => isNamed(b) - isNamed(a) || order * (RANKS[a.grade] - RANKS[b.grade] || a.merit - b.merit));
}

function show(wantedPage) {
  const found = chosen();
  const size = innerWidth < 700 ? 8 : 24;
  const pages = Math.max(1, Math.ceil(found.length / size));
  const page = Math.min(Math.max(1, Math.floor(wantedPage) || 1), pages);
  const [first, last] = [(page - 1) * size, Math.min(page * size, found.length)];
  gallery.replaceChildren(...found.slice(first, last).map(cardOf));
  gallery.classList.toggle("maps", byId("maps").checked);
  const count = (number) => number.toLocaleString("en");
  byId("shown").textContent = found.length ? `Pairs ${count(first + 1)} to ${count(last)} of ${count(found.length)}` : "No pair fits. Clear the search, or the filters.";
  Object.assign(byId("page"), { value: page, max: pages });
  byId("pages").textContent = `of ${count(pages)}`;
  byId("previous").disabled = page === 1;
  byId("next").disabled = page === pages;
  byId("pager").hidden = pages === 1;
}

function showFromTop(page) {
  show(page);
  if (byId("pairs").getBoundingClientRect().top < 0) byId("pairs").scrollIntoView();
}

byId("controls").addEventListener("submit", (event) => event.preventDefault());
byId("controls").addEventListener("input", ({ target }) => (target.id === "maps" ? gallery.classList.toggle("maps", target.checked) : showFromTop(1)));
byId("previous").addEventListener("click", () => showFromTop(Number(byId("page").value) - 1));
byId("next").addEventListener("click", () => showFromTop(Number(byId("page").value) + 1));
byId("page").addEventListener("change", ({ target }) => showFromTop(Number(target.value)));
for (const link of document.querySelectorAll("a[data-grade]")) {
  link.addEventListener("click", () => {
    byId("controls").reset();
    byId("grade").value = link.dataset.grade;
    show(1);
  });
}
addEventListener("pageshow", () => show(Number(byId("page").value))); // by now, a browser has restored the controls
