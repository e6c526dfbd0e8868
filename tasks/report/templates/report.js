const byId = (id) => document.getElementById(id);
const gallery = byId("gallery");
const SCRIPT_PAIRS = Number(gallery.dataset.scriptPairs);
const PAGE_PAIRS = innerWidth < 700 ? 8 : 24; // chosen once, so that turning a phone keeps the place
const WORST_FIRST = gallery.dataset.grades.split(",");
const KINDS = { found: "found", missed: "missed", false: "false", unscored: "on ignored ground", said: "marked by the model" };
const pairs = JSON.parse(byId("lines").textContent).map(([id, type, caption, grade, reason, measure, merit, references], row) => (
  { row, id, type, caption, grade, reason, measure, merit, references, rank: WORST_FIRST.indexOf(grade), text: `${id}\n${caption}`.toLowerCase() }
));
const scripts = new Map(); // number → a promise of its pairs' details
const received = new Map();
const count = (number) => number.toLocaleString("en");
let page = 1;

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

function element(tag, textContent, className = "") {
  return Object.assign(document.createElement(tag), { textContent, className });
}

function outline(svg, { box: [x, y, right, bottom], kind, label, score }) {
  const [halo, shape, title] = ["rect", "rect", "title"].map((tag) => document.createElementNS(svg.namespaceURI, tag));
  for (const [one, name] of [[halo, "halo"], [shape, kind]]) {
    for (const [key, value] of Object.entries({ class: name, x, y, width: right - x, height: bottom - y })) one.setAttribute(key, value);
  }
  title.textContent = [label, KINDS[kind], score?.toFixed(2)].filter(Boolean).join(", ");
  shape.append(title);
  return [halo, shape];
}

function tag({ box: [left, top], kind, label }, [height, width]) {
  const span = element("span", label, `tag ${kind}`);
  span.style.cssText = `${left < 0.7 * width ? `left:${100 * left / width}%` : "right:0"};top:max(0px, ${100 * top / height}% - 20px)`;
  return span;
}

function weighted(word, [before, difference, after] = [0, 0, 0]) {
  const span = element("span", word);
  if (before + difference + after) {
    span.title = `before ${before}%, difference ${difference}%, after ${after}%`;
    span.style.cssText = `--a:${before}%;--b:${100 - after}%`;
  }
  return span;
}

function addPictures(card, pair, details, isLarge) {
  const part = (selector) => card.querySelector(selector);
  card.querySelectorAll(".picture").forEach((button, side) => {
    const [image, map] = button.children;
    const [thumbnail, file] = details.pictures[side];
    image.src = thumbnail;
    if (details.maps.length) Object.assign(map, { src: details.maps[side], hidden: false });
    if (!isLarge) button.addEventListener("click", () => enlarge(pair));
    else Object.assign(button, { title: "", tabIndex: -1 });
    if (isLarge && file) Object.assign(new Image(), { onload: ({ target }) => { image.src = target.src; }, src: `${gallery.dataset.folder}/${file}` });
  });
  card.style.setProperty("--shape", details.size[1] / details.size[0]);
  part("svg").setAttribute("viewBox", `0 0 ${details.size[1]} ${details.size[0]}`);
  part("svg").append(...details.outlines.flatMap((one) => outline(part("svg"), one)));
  if (isLarge) part("svg").after(...details.outlines.filter((one) => one.label).map((one) => tag(one, details.size)));
  const kinds = Object.keys(KINDS).filter((kind) => details.counts[kind]);
  part(".key").append(...kinds.flatMap((kind) => [element("i", `${count(details.counts[kind])} ${KINDS[kind]}`, kind), " "]));
  if (kinds.reduce((sum, kind) => sum + details.counts[kind], 0) > details.outlines.length) part(".key").append(`Only ${details.outlines.length} are drawn.`);
  if (!details.maps.length) part(".about-maps").append("No attention map: the model looked at no place more than at another.");
  else if (!details.changed) part(".about-maps").append("The model reported no change. The map shows where it looked most.");
}

function addDetails(card, pair, details) {
  const part = (selector) => card.querySelector(selector);
  const hasWeights = details.weights.length > 0;
  if (hasWeights) part(".caption").replaceChildren(...pair.caption.split(" ").flatMap((word, place) => [weighted(word, details.weights[place]), " "]));
  part(".bars").hidden = !hasWeights;
  const strength = details.change_probability === null ? details.score !== null && `score ${details.score.toFixed(2)}` : `probability of change ${details.change_probability.toFixed(2)}${details.change_probability >= 0.5 && !details.changed ? ", though its caption or its regions tell of none" : ""}`;
  part(".facts").textContent = [part(".facts").textContent, strength].filter(Boolean).join(" · ");
  const cautions = [...(details.unfamiliar ? ["Unlike the training images."] : []), ...(details.warnings ?? [])];
  part(".cautions").hidden = !cautions.length;
  part(".cautions").append(...cautions.map((text) => element("li", text)));
  part(".skeleton").hidden = !details.skeleton.length;
  part(".skeleton").append(...details.skeleton.flatMap(([word, chance]) => [element("span", `${word} ${chance.toFixed(2)}`), " "]));
}

function cardOf(pair, isLarge = false) {
  const card = byId("card").content.firstElementChild.cloneNode(true);
  const facts = [pair.type && `type: ${pair.type}`, pair.measure && pair.merit !== null && `${pair.measure} ${pair.merit.toFixed(1)}`].filter(Boolean).join(" · ");
  const texts = { id: pair.id, grade: pair.grade, caption: pair.caption || "(no words)", reason: pair.reason, facts };
  for (const [name, text] of Object.entries(texts)) card.querySelector(`.${name}`).textContent = text;
  card.dataset.grade = pair.grade;
  card.querySelector(".truth").hidden = !pair.references.length;
  card.querySelector(".references").append(...pair.references.map((text) => element("li", text)));
  load(Math.floor(pair.row / SCRIPT_PAIRS)).then((all) => {
    const details = all?.[pair.row % SCRIPT_PAIRS];
    if (!details) return card.querySelector(".images").replaceWith(element("p", `Its pictures are in the folder ${gallery.dataset.folder}. Keep that beside this file.`));
    addPictures(card, pair, details, isLarge);
    addDetails(card, pair, details);
  });
  return card;
}

function enlarge(pair) {
  byId("enlarged").lastElementChild.replaceChildren(cardOf(pair, true));
  byId("enlarged").showModal();
}

// A whole word or number. While no pair has that, the reader may still be typing, so its start is enough.
function finder(word) {
  const edge = (letter) => (/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]|[^\p{L}\p{M}\p{N}]/u.test(letter) ? "[]" : /\p{N}/u.test(letter) ? "\\p{N}" : "[\\p{L}\\p{M}]");
  const letters = [...word];
  const start = `(?<!${edge(letters[0])})${word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")}`;
  const whole = new RegExp(`${start}(?!${edge(letters.at(-1))})`, "u");
  return pairs.some((pair) => whole.test(pair.text)) ? whole : Object.assign(new RegExp(start, "u"), { prefix: word });
}

function chosen() {
  const [query, grade, type, order] = ["search", "grade", "type", "order"].map((id) => byId(id).value);
  const wanted = query.trim().toLowerCase();
  const words = wanted.split(/\s+/).filter(Boolean).map(finder);
  const prefixes = words.filter((word) => word.prefix).map((word) => `“${word.prefix}”`).join(" or ");
  byId("prefixes").textContent = prefixes && `No pair has the whole word ${prefixes}, so words that start so count.`;
  const isNamed = (pair) => pair.id.toLowerCase() === wanted;
  return pairs
    .filter((pair) => (!grade || pair.grade === grade) && (!type || pair.type === type) && words.every((word) => word.test(pair.text)))
    .sort((a, b) => isNamed(b) - isNamed(a) || order * (a.rank - b.rank || a.merit - b.merit));
}

function show(wantedPage) {
  const found = chosen();
  const pages = Math.max(1, Math.ceil(found.length / PAGE_PAIRS));
  page = Math.min(Math.max(1, Math.floor(wantedPage) || 1), pages);
  const [first, last] = [(page - 1) * PAGE_PAIRS, Math.min(page * PAGE_PAIRS, found.length)];
  gallery.replaceChildren(...found.slice(first, last).map((pair) => cardOf(pair)));
  byId("shown").textContent = found.length ? `Pairs ${count(first + 1)} to ${count(last)} of ${count(found.length)}` : "No pair fits. Clear the search, or the filters.";
  Object.assign(byId("page"), { value: page, max: pages });
  byId("pages").textContent = `of ${count(pages)}`;
  // A button that is really disabled would lose the keyboard's focus.
  for (const button of document.querySelectorAll("[data-step]")) button.setAttribute("aria-disabled", page === (button.dataset.step < 0 ? 1 : pages));
  for (const pager of document.querySelectorAll(".pager")) pager.hidden = pages === 1;
}

function showLayer({ name, checked }) {
  for (const box of document.getElementsByName(name)) box.checked = checked;
  document.body.classList.toggle(name, checked);
}

byId("controls").addEventListener("submit", (event) => event.preventDefault());
byId("controls").addEventListener("input", ({ target }) => {
  if (target.type === "checkbox") return showLayer(target);
  show(1);
  if (byId("pairs").getBoundingClientRect().top < 0) byId("pairs").scrollIntoView();
});
byId("enlarged").addEventListener("input", ({ target }) => showLayer(target));
byId("enlarged").addEventListener("click", ({ target }) => target === byId("enlarged") && target.close());
for (const button of document.querySelectorAll("[data-step]")) {
  button.addEventListener("click", () => {
    if (button.getAttribute("aria-disabled") === "true") return;
    show(page + Number(button.dataset.step));
    byId("listing").scrollIntoView();
    byId(button.dataset.step < 0 ? "previous" : "next").focus(); // above the new pairs: Enter goes on, and Tab goes in
  });
}
byId("page").addEventListener("change", ({ target }) => show(Number(target.value)));
for (const link of document.querySelectorAll("a[data-grade]")) {
  link.addEventListener("click", () => {
    for (const id of ["search", "type"]) byId(id).value = "";
    byId("grade").value = link.dataset.grade;
    show(1);
  });
}
addEventListener("pageshow", () => { // by now, a browser has restored the controls
  byId("controls").querySelectorAll("[type=checkbox]").forEach(showLayer);
  show(Number(byId("page").value));
});

// On a phone each row of a wide table wraps, so each number needs its column's name.
for (const table of document.querySelectorAll(".wide table")) {
  const names = [...table.rows[0].cells].map((cell) => cell.textContent.trim());
  for (const cell of table.querySelectorAll("td")) cell.dataset.name = names[cell.cellIndex] ?? "";
}
