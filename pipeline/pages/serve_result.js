// Shows one result: the sentence, the outlines on each picture, and the table that their numbers match.
const byId = (id) => document.getElementById(id);
const part = (side, selector) => byId(side).querySelector(selector);
const count = (number) => number.toLocaleString("en");
const FIGURES = ["before", "after"];
const LABELLED = 8; // with more changes, the tags show only their numbers, and the later ones only once zoomed in

function say(id, text) {
  Object.assign(byId(id), { textContent: text, hidden: !text });
}

// The library's messages name flags. Some are controls here, and the others are given when the server starts.
function inPageWords(text) {
  const controls = { "--look-for": "“Look for”", "--sensitivity": "“Sensitivity”", "--ignore": "the ignored zones" };
  const named = text.replace(/(?<=^|\s)--[a-z-]+/g, (flag) => controls[flag] ?? flag);
  return /(^|\s)--[a-z]/.test(named) ? `${named} (Flags go after “r3net serve”, when you start it.)` : named;
}

function element(tag, textContent, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent, ...properties });
}

function belongingTo(node, number, change) {
  Object.assign(node.dataset, { number, kind: change?.kind ?? "changed" });
  return node;
}

const nameOf = ({ colour, label }) => [colour, label ?? (colour ? "thing" : "something")].filter(Boolean).join(" ");

// A thing is outlined where it is. Its empty place in the other picture shows only while it is pointed at.
const isAbsent = (change, side) => !byId("before").hidden && change?.kind === (side === "before" ? "appeared" : "gone");

function outlineOf(svg, { number, path }, change, side) {
  const [group, ...strokes] = ["g", "path", "path"].map((tag) => document.createElementNS(svg.namespaceURI, tag));
  for (const stroke of strokes) stroke.setAttribute("d", path);
  group.append(...strokes);
  group.classList.toggle("absent", isAbsent(change, side));
  return belongingTo(group, number, change);
}

function tagOf({ number, box: [left, top, right] }, change, [width, height], side) {
  const tag = belongingTo(element("span", number, { className: "tag" }), number, change);
  tag.classList.toggle("minor", number > LABELLED);
  const name = side === "before" && change.kind === "replaced" ? change.was : change.label;
  tag.append(element("span", ` ${[name, change.kind].filter(Boolean).join(" ")}`));
  tag.style.cssText = `${left < width / 2 ? `left:${100 * left / width}%` : `right:${100 - 100 * right / width}%`};top:max(0px, ${100 * top / height}% - 24px)`;
  return tag;
}

function showOutlines(side, { grid, outlines } = { grid: [1, 1], outlines: [] }, changes = []) {
  const svg = part(side, "svg");
  svg.setAttribute("viewBox", `0 0 ${grid.join(" ")}`);
  svg.replaceChildren(...outlines.map((one) => outlineOf(svg, one, changes[one.number - 1], side)));
  part(side, ".tags").replaceChildren(...outlines.filter((one) => one.number && !isAbsent(changes[one.number - 1], side)).map((one) => tagOf(one, changes[one.number - 1], grid, side)));
  part(side, ".tags").classList.toggle("crowded", changes.length > LABELLED);
}

function rowOf(change, place) {
  const row = belongingTo(element("tr", "", { tabIndex: 0 }), place + 1, change);
  const [left, top] = change.after_box ?? change.before_box;
  row.insertCell().append(element("span", place + 1, { className: "number" }));
  for (const text of [nameOf(change), change.kind + (change.was ? ` (was: ${change.was})` : ""), change.score.toFixed(2), `${left}, ${top}`]) {
    row.insertCell().textContent = text;
  }
  return row;
}

function factsOf({ changed, change_probability: chance, score, compared, threshold, totals }) {
  const percent = Math.min(99, Math.max(1, Math.round(100 * chance)));
  let strength = `Probability that something changed: ${percent}%.`;
  if (chance === null) strength = `Score: ${score.toFixed(2)}${threshold ? `, where a part is rejected from ${threshold.toFixed(2)}` : ""}.`;
  else if (chance >= 0.5 && !changed) strength = `Unsure: the model gives a change a probability of ${percent}%, but marks none at these settings. A higher sensitivity may show where.`;
  else if (chance < 0.5 && changed) strength = `Unsure: the model marks a change, but gives it a probability of only ${percent}%.`;
  const share = compared < 0.01 ? "Under 1" : Math.min(99, Math.round(100 * compared));
  const area = totals ? ` Changed area: ${totals.changed_m2 < 1e4 ? `${count(Math.round(totals.changed_m2))} m²` : `${count(Math.round(totals.changed_m2 / 100) / 100)} ha`}.` : "";
  return `${strength}${area} ${compared < 1 ? `${share}% of the image was compared. The rest is shaded.` : "All of the image was compared."}`;
}

function showResult({ json, sides, numbered, undrawn }) {
  const said = JSON.parse(json);
  const isUnsure = said.change_probability !== null && said.change_probability >= 0.5 !== said.changed;
  const verdict = said.changed ? "Changed" : said.verdict === "uncertain" ? "Can't tell" : said.hidden ? "Only other things changed" : said.compared < 1 ? "No change where compared" : "No change";
  Object.assign(byId("verdict"), { textContent: verdict + (isUnsure ? ", but unsure" : ""), className: said.verdict !== "unchanged" || isUnsure ? "changed" : "" });
  say("caption", said.caption);
  say("facts", factsOf(said));
  byId("copy").textContent = "Copy";
  byId("warnings").replaceChildren(...said.warnings.map((text) => element("li", inPageWords(text))));
  byId("warnings").hidden = !said.warnings.length;
  byId("changes").tBodies[0].replaceChildren(...said.changes.slice(0, numbered).map(rowOf));
  byId("changes").hidden = !said.changes.length;
  say("more", said.changes.length > numbered ? `The JSON has all ${count(said.changes.length)} changes.${undrawn ? ` ${count(undrawn)} regions are not drawn.` : ""}` : "");
  FIGURES.forEach((side, place) => showOutlines(side, sides[place], said.changes));
  light(null);
  byId("result").hidden = false;
}

function hideResult() {
  byId("result").hidden = true;
  for (const side of FIGURES) showOutlines(side);
}

function light(number) {
  document.body.classList.toggle("lighting", Boolean(number));
  for (const node of document.querySelectorAll("[data-number]")) node.classList.toggle("lit", node.dataset.number === number);
}

for (const event of ["pointerover", "focusin"]) {
  addEventListener(event, ({ target }) => {
    const number = target.closest?.("tr, .tag")?.dataset.number;
    if (number || document.body.classList.contains("lighting")) light(number);
  });
}
