const byId = (id) => document.getElementById(id);
const SIDES = ["before", "after"];
const LIMIT = Number(document.body.dataset.limit);
const LISTED_REGIONS = 20;
const KEY_WORDS = 6;
const DOWNLOADS = { "mask.png": "Mask", "mask.tif": "Mask as GeoTIFF", "result.json": "JSON", "regions.geojson": "GeoJSON" };
const chosen = { before: null, after: null }; // each a file and its preview
const turns = { before: 0, after: 0, compare: 0 }; // an answer that a later request has overtaken is dropped

function say(id, text) {
  Object.assign(byId(id), { textContent: text, hidden: !text });
}

async function post(path, files) {
  if (Object.values(files).reduce((sum, file) => sum + file.size, 0) > LIMIT) {
    throw new Error(`That is over the limit of ${LIMIT / 1e6} MB. Scale it down, or use the command r3net caption`);
  }
  const body = new FormData();
  for (const [name, file] of Object.entries(files)) body.append(name, file);
  const answer = await fetch(path, { method: "POST", body }).then((response) => response.json()).catch(() => (
    { error: "The server did not answer. Start r3net serve again, then add an image" }
  ));
  if (answer.error) throw new Error(answer.error);
  return answer;
}

const sentence = (error) => error.message.replace(/\.?$/, ".");

function regionRow({ label, change, score, area, box }) {
  const row = document.createElement("tr");
  const name = [label ?? (change ? "something" : "a change"), change].filter(Boolean).join(", ");
  for (const text of [name, score.toFixed(2), area.toLocaleString("en"), `${box[0]}, ${box[1]}`]) row.insertCell().textContent = text;
  return row;
}

function showDownloads(json, files) {
  const stem = SIDES.map((side) => chosen[side].file.name.replace(/\.[^.]*$/, "").slice(0, 60)).join("-");
  const contents = { "result.json": json };
  for (const [ending, text] of Object.entries(files)) contents[ending] = Uint8Array.from(atob(text), (one) => one.charCodeAt(0));
  for (const link of byId("downloads").children) URL.revokeObjectURL(link.href);
  byId("downloads").replaceChildren(...Object.entries(DOWNLOADS).filter(([ending]) => contents[ending]).map(([ending, name]) => (
    Object.assign(document.createElement("a"), { textContent: `↓ ${name}`, download: `${stem}-${ending}`, href: URL.createObjectURL(new Blob([contents[ending]], { type: "application/octet-stream" })) })
  )));
}

function showResult({ json, views, files }) {
  const said = JSON.parse(json);
  const words = said.regions.length ? Object.entries(said.skeleton).slice(0, KEY_WORDS) : [];
  const chance = Math.min(99, Math.max(1, Math.round(100 * said.change_probability)));
  say("caption", said.caption);
  say("probability", said.change_probability === null ? "" : `Probability that something changed: ${chance}%`);
  say("more", said.regions.length > LISTED_REGIONS ? `The JSON has all ${said.regions.length.toLocaleString("en")} regions.` : "");
  byId("copy").textContent = "Copy";
  byId("unfamiliar").hidden = !said.unfamiliar;
  [byId("views").children[1].src, byId("views").children[0].src] = views;
  byId("regions").hidden = !said.regions.length;
  byId("regions").tBodies[0].replaceChildren(...said.regions.slice(0, LISTED_REGIONS).map(regionRow));
  byId("skeleton").hidden = !words.length;
  byId("skeleton").lastElementChild.textContent = words.map(([word, weight]) => `${word} ${weight.toFixed(2)}`).join(", ");
  showDownloads(json, files);
  byId("result").hidden = false;
}

async function compare() {
  const turn = ++turns.compare;
  const missing = SIDES.filter((side) => !chosen[side]);
  for (const side of SIDES) {
    Object.assign(byId(side).querySelector("img"), { hidden: !chosen[side] }, chosen[side] && { src: chosen[side].preview });
    byId(side).querySelector("span").textContent = chosen[side]?.file.name ?? "Drop an image here, or choose one";
  }
  byId("swap").disabled = missing.length === 2;
  byId("result").hidden = true;
  say("status", missing.length ? `Now add the ${missing[0]} image.` : "Comparing…");
  if (missing.length) return;
  const answer = await post("page/compare", { before: chosen.before.file, after: chosen.after.file }).catch((error) => error);
  if (turn !== turns.compare) return;
  say("status", "");
  if (answer instanceof Error) say("problem", sentence(answer));
  else showResult(answer);
}

async function take(side, file) {
  const turn = ++turns[side];
  try {
    const { preview } = await post("page/preview", { image: file });
    if (turn === turns[side]) chosen[side] = { file, preview };
    return turn === turns[side];
  } catch (error) {
    say("problem", `${sentence(error)} ${chosen[side] ? `The ${side} image is still ${chosen[side].file.name}.` : `Choose another ${side} image.`}`);
    return false;
  }
}

async function takeAll(files) {
  say("problem", "");
  const taken = await Promise.all(Object.entries(files).map(([side, file]) => take(side, file)));
  if (taken.includes(true)) await compare();
}

for (const side of SIDES) {
  byId(side).querySelector("input").addEventListener("change", ({ target }) => {
    if (target.files.length) takeAll({ [side]: target.files[0] });
    target.value = ""; // so that the same file can be chosen again
  });
}
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault(); // a near miss would make the browser leave the page
  const [first, second] = event.dataTransfer.files;
  const side = event.target.closest?.(".drop")?.id ?? SIDES.find((one) => !chosen[one]);
  if (second) takeAll({ before: first, after: second });
  else if (first && side) takeAll({ [side]: first });
});
document.querySelectorAll(".example").forEach((button, number) => button.addEventListener("click", async () => {
  const fetched = JSON.parse(button.dataset.names).map(async (name, side) => new File([await (await fetch(`examples/${number}/${side}`)).blob()], name));
  const [before, after] = await Promise.all(fetched);
  takeAll({ before, after });
}));
byId("swap").addEventListener("click", () => {
  [chosen.before, chosen.after] = [chosen.after, chosen.before];
  say("problem", "");
  compare();
});
byId("slider").addEventListener("input", ({ target }) => byId("views").style.setProperty("--split", `${target.value}%`));
byId("copy").addEventListener("click", async () => {
  getSelection().selectAllChildren(byId("caption"));
  const copied = await navigator.clipboard?.writeText(byId("caption").textContent).then(() => true, () => false);
  byId("copy").textContent = copied ? "Copied" : "Selected: press Ctrl+C"; // there is no clipboard over plain HTTP
});
