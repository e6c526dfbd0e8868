// Takes the images and the controls, and asks the server.
const SIDES = document.body.dataset.sides.split(","); // those that the user gives
const STOPS = JSON.parse(document.body.dataset.stops);
const LIMIT = Number(document.body.dataset.limit);
const DOWNLOADS = { "figure.jpg": "Picture", "result.json": "JSON", "mask.png": "Mask", "mask.tif": "Mask as GeoTIFF", "regions.geojson": "GeoJSON" };
const AGES = { before: -1, pre: -1, old: -1, earlier: -1, ref: -1, reference: -1, template: -1, after: 1, post: 1, new: 1, later: 1 };
// Each slot has its `image`, and perhaps an `upload` that will replace it. Swapping moves both.
const slots = { before: {}, after: {} };
let zones = []; // left, top, right and bottom, as shares of the image
let names; // the server's own, until the user applies others
let comparison = null; // of these images, zones and names: its results by sensitivity, and its open requests
let remark = "";

const sensitivity = () => STOPS[byId("sensitivity").value];
const sentence = (error) => inPageWords(error.message.replace(/\.?$/, "."));
const inPixels = (zone) => zone.map((share, edge) => Math.round(share * slots.after.image.size[edge % 2])).join(",");

// It gives the request, whose `answer` never comes once it is aborted.
function post(path, fields) {
  const request = new XMLHttpRequest(); // unlike fetch, it tells how far an upload is
  const body = new FormData();
  for (const [name, value] of fields) body.append(name, value);
  request.answer = new Promise((resolve, reject) => {
    if (fields.reduce((sum, [, value]) => sum + (value.size ?? 0), 0) > LIMIT) {
      throw new Error(`That is over the limit of ${LIMIT / 1e6} MB. Scale it down, or use the command r3net caption`);
    }
    request.upload.onprogress = ({ loaded, total }) => { request.sent = loaded / total; showWork(); };
    request.onload = () => (request.status === 200 ? resolve(request.response) : reject(new Error(request.response?.error ?? `The server failed, with status ${request.status}`)));
    request.onerror = async () => {
      const files = fields.map(([, value]) => value).filter((value) => value instanceof File);
      const tries = await Promise.allSettled(files.map((file) => file.slice(0, 1).arrayBuffer()));
      const lost = files.find((_, place) => tries[place].status === "rejected");
      reject(new Error(lost ? `${lost.name} can't be read. It may have been moved or edited` : "The server did not answer. Start r3net serve again, then add an image"));
    };
    request.open("POST", path);
    request.responseType = "json";
    request.send(body);
  });
  return request;
}

function showWork() {
  const uploads = SIDES.map((side) => slots[side].upload).filter(Boolean);
  const missing = SIDES.filter((side) => !slots[side].image);
  const isWaiting = comparison?.requests.size > 0 && !comparison.results.has(sensitivity());
  const bar = document.querySelector("progress");
  let text = remark;
  if (uploads.length) text = `Reading ${uploads.map(({ file }) => file.name).join(" and ")}…`;
  else if (missing.length === SIDES.length) text = SIDES.length > 1 ? "Add a before and an after image, or try an example." : "Add an image.";
  else if (missing.length) text = `Now add the ${missing[0]} image.`;
  else if (isWaiting || comparison?.requests.has("download")) text = "Comparing…";
  if (byId("status").textContent !== text) byId("status").textContent = text;
  bar.hidden = !text.endsWith("…");
  const sent = Math.min(...uploads.map(({ request }) => request.sent ?? 0));
  if (sent > 0 && sent < 1) bar.value = sent;
  else bar.removeAttribute("value");
  for (const side of SIDES) byId(side).setAttribute("aria-busy", Boolean(slots[side].upload));
  byId("result").setAttribute("aria-busy", Boolean(comparison) && !comparison.results.has(sensitivity()));
  byId("sensitivity").dataset.ready = comparison?.results.size === STOPS.length;
}

function showPictures() {
  for (const [place, side] of FIGURES.entries()) {
    const { image, upload } = slots[side];
    const picture = comparison?.pictures?.[place] ?? image?.preview; // a raster is shown as it was compared
    if (picture && part(side, "img").src !== picture) part(side, "img").src = picture;
    byId(side).hidden = !picture && !SIDES.includes(side);
    part(side, ".stage").hidden = !picture;
    part(side, ".drop").hidden = Boolean(picture);
    part(side, ".name").textContent = (upload ?? image)?.file.name ?? "";
  }
  const isPair = FIGURES.every((side) => !part(side, ".stage").hidden);
  const isOverlaid = isPair && byId("overlay").getAttribute("aria-pressed") === "true";
  byId("pictures").classList.toggle("overlaid", isOverlaid);
  byId("fader").hidden = !isOverlaid;
  byId("overlay").hidden = !isPair;
  byId("draw").hidden = !slots.after.image;
  for (const tools of document.querySelectorAll("#tools, #naming")) tools.hidden = !SIDES.some((side) => slots[side].image || slots[side].upload);
  Object.assign(part("after", ".shade"), { hidden: !comparison?.shade }, comparison?.shade && { src: comparison.shade });
  showZones();
  showWork();
}

// `job` is a sensitivity, "sweep" or "download".
async function ask(job) {
  const { requests, results } = comparison;
  const fields = [...SIDES.map((side) => [side, slots[side].image.file]), ["sensitivity", sensitivity()], ...zones.map((zone) => ["ignore", inPixels(zone)])];
  requests.set(job, post(job === "sweep" ? "page/sweep" : "page/compare", names === undefined ? fields : [...fields, ["look_for", names]]));
  showWork();
  try {
    const { stops, ...rest } = await requests.get(job).answer;
    if (requests !== comparison?.requests) return null;
    for (const stop of stops) results.set(stop.sensitivity, { ...results.get(stop.sensitivity), ...stop });
    Object.assign(comparison, rest);
    if (comparison.hasFailed) say("problem", "");
    comparison.hasFailed = false;
    return stops[0];
  } catch (error) {
    if (requests === comparison?.requests) {
      say("problem", sentence(error));
      comparison.hasFailed = true;
    }
    return null;
  } finally {
    requests.delete(job);
    showWork();
  }
}

function showStop() {
  byId("sensing").lastElementChild.value = sensitivity();
  byId("sensitivity").setAttribute("aria-valuetext", sensitivity());
  if (comparison?.results.has(sensitivity())) showResult(comparison.results.get(sensitivity()));
  showWork();
}

// The slider's own stop comes first. The others follow in one sweep, and then it answers with no request.
async function fill() {
  if (!comparison || comparison.results.has(sensitivity()) || (comparison.requests.size && comparison.can_sweep !== false)) return;
  for (const [job, request] of comparison.requests) if (job !== "download") { request.abort(); comparison.requests.delete(job); }
  const stop = await ask(sensitivity());
  if (!stop) return;
  byId("downloads").replaceChildren(...Object.keys(DOWNLOADS).filter((ending) => ending in stop.files || ending === "result.json").map((ending) => (
    element("button", `↓ ${DOWNLOADS[ending]}`, { onclick: () => download(ending) })
  )));
  showPictures();
  showStop();
  if (!comparison.can_sweep) await fill();
  else if (await ask("sweep") && sensitivity() !== stop.sensitivity) showStop();
}

function compare() {
  for (const request of comparison?.requests.values() ?? []) request.abort(); // the server then stops too
  const isReady = SIDES.every((side) => slots[side].image && !slots[side].upload);
  comparison = isReady ? { results: new Map(), requests: new Map() } : null;
  hideResult();
  showPictures();
  fill();
}

function compareAnew() {
  say("problem", "");
  compare();
}

async function download(ending) {
  let stop = comparison.results.get(sensitivity());
  if (!stop || (ending !== "result.json" && !stop.files)) stop = !comparison.requests.has("download") && await ask("download");
  if (!stop) return;
  const content = ending === "result.json" ? stop.json : Uint8Array.from(atob(stop.files[ending]), (one) => one.charCodeAt(0));
  const stem = SIDES.map((side) => slots[side].image.file.name.replace(/\.[^.]*$/, "").slice(0, 60)).join("-");
  const link = element("a", "", { download: `${stem}-${ending}`, href: URL.createObjectURL(new Blob([content], { type: "application/octet-stream" })) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

async function take(slot, file) {
  slot.upload?.request.abort();
  const upload = { file, request: post("page/preview", [["image", file]]) };
  slot.upload = upload;
  showPictures();
  const answer = await upload.request.answer.catch((error) => error);
  if (slot.upload !== upload) return;
  slot.upload = null;
  if (!(answer instanceof Error)) slot.image = { file, ...answer };
  else {
    const which = SIDES.length > 1 ? `${SIDES.find((side) => slots[side] === slot)} image` : "image";
    say("problem", `${byId("problem").textContent} ${sentence(answer)} ${slot.image ? `The ${which} is still ${slot.image.file.name}.` : `Choose another ${which}.`}`.trim());
  }
  if (answer instanceof Error && comparison) showPictures();
  else compare();
}

function inOrder(files) {
  const words = (file) => file.name.replace(/([a-z])([A-Z])/g, "$1 $2").toLowerCase().match(/\p{L}+/gu) ?? [];
  const age = (file) => words(file).reduce((sum, word) => sum + (Object.hasOwn(AGES, word) ? AGES[word] : 0), 0);
  const stem = (file) => file.name.replace(/\.[^.]*$/, ""); // so that 400.png comes before 400_2.png
  return [...files].sort((a, b) => age(a) - age(b) || stem(a).localeCompare(stem(b), "en", { numeric: true }) || a.lastModified - b.lastModified);
}

function takeFiles(files, side) {
  say("problem", "");
  remark = "";
  if (files.length > SIDES.length) say("problem", `That is ${files.length} files. Add ${SIDES.length > 1 ? "two" : "one"} here, or use the command r3net caption for many.`);
  else if (files.length === 2) {
    remark = "Before and after were told apart by the files' names. If that is wrong, press Swap.";
    inOrder(files).forEach((file, place) => take(slots[SIDES[place]], file));
  } else if (side) take(slots[side], files[0]);
  else say("problem", "Drop it on the picture that it should replace.");
}

function showZones(drawn = []) {
  const boxOf = ([left, top, right, bottom]) => element("div", "", { style: `inset:${100 * top}% ${100 - 100 * right}% ${100 - 100 * bottom}% ${100 * left}%` });
  for (const side of FIGURES) part(side, ".zones").replaceChildren(...[...zones, ...drawn].map(boxOf));
  byId("zones").hidden = !zones.length || !slots.after.image;
  if (byId("zones").hidden) return;
  byId("zones").replaceChildren("Ignored:", ...zones.map((zone) => element("button", `${inPixels(zone)} ✕`, {
    title: "Compare this zone again",
    onclick: () => { zones = zones.filter((other) => other !== zone); byId("draw").focus(); compareAnew(); },
  })));
}

function setDrawing(isOn) {
  byId("draw").setAttribute("aria-pressed", isOn);
  byId("pictures").classList.toggle("drawing", isOn);
  byId("zoning").hidden = !isOn;
}

function addZone(zone) {
  const [left, top, right, bottom] = inPixels(zone).split(",").map(Number);
  if (left >= right || top >= bottom) return say("problem", "That zone is empty. Give its left, top, right and bottom, inside the image.");
  zones.push(zone);
  setDrawing(false);
  compareAnew();
}

function drawZone(down) {
  if (byId("zoning").hidden || down.button) return;
  const stage = down.currentTarget;
  const at = ({ clientX, clientY }, { x, y, width, height } = stage.getBoundingClientRect()) => [(clientX - x) / width, (clientY - y) / height].map((share) => Math.min(1, Math.max(0, share)));
  const start = at(down);
  const zoneTo = (event) => [Math.min, Math.max].flatMap((pick) => at(event).map((share, axis) => pick(share, start[axis])));
  down.preventDefault();
  stage.setPointerCapture(down.pointerId);
  stage.onpointermove = (event) => showZones([zoneTo(event)]);
  stage.onpointerup = stage.onpointercancel = (event) => {
    stage.onpointermove = stage.onpointerup = stage.onpointercancel = null;
    showZones();
    if (event.type === "pointerup" && Math.min(Math.abs(event.clientX - down.clientX), Math.abs(event.clientY - down.clientY)) > 2) addZone(zoneTo(event));
  };
}

for (const side of FIGURES) {
  part(side, "input")?.addEventListener("change", ({ target }) => {
    if (target.files.length) takeFiles([...target.files], side);
    target.value = ""; // so that the same file can be chosen again
  });
  part(side, "img").addEventListener("load", ({ target }) => target.parentElement.style.setProperty("--shape", target.naturalWidth / target.naturalHeight));
  part(side, ".stage").addEventListener("pointerdown", drawZone);
  part(side, ".window").addEventListener("scroll", ({ target }) => part(FIGURES.find((other) => other !== side), ".window").scrollTo(target.scrollLeft, target.scrollTop));
}
for (const name of ["dragover", "dragleave", "drop"]) {
  addEventListener(name, (event) => {
    event.preventDefault(); // a near miss would make the browser leave the page
    document.body.classList.toggle("dragging", name === "dragover");
  });
}
addEventListener("drop", ({ dataTransfer, target }) => {
  const folder = [...dataTransfer.items].map((item) => item.webkitGetAsEntry()).find((entry) => entry?.isDirectory);
  const side = SIDES.length === 1 ? "after" : target.closest?.("figure")?.id ?? SIDES.find((one) => !slots[one].image && !slots[one].upload);
  if (folder) say("problem", `${folder.name} is a folder. Open it, and drop images from it. For whole folders, use the command r3net caption.`);
  else if (!dataTransfer.files.length) say("problem", "That is not a file. Save the image first, then drop it here.");
  else takeFiles([...dataTransfer.files], side);
});
document.querySelectorAll(".example").forEach((button, number) => button.addEventListener("click", async () => {
  const fetched = JSON.parse(button.dataset.names).map(async (name, side) => new File([await (await fetch(`examples/${number}/${side}`)).blob()], name));
  const files = await Promise.all(fetched).catch(() => []);
  say("problem", files.length ? "" : "The server did not answer. Start r3net serve again.");
  [zones, remark] = [[], ""];
  files.forEach((file, place) => take(slots[SIDES[place]], file));
}));
byId("swap").addEventListener("click", () => {
  [slots.before, slots.after, remark] = [slots.after, slots.before, ""];
  compareAnew();
});
byId("overlay").addEventListener("click", ({ target }) => {
  target.setAttribute("aria-pressed", target.getAttribute("aria-pressed") === "false");
  showPictures();
});
byId("zoom").addEventListener("click", ({ target }) => {
  const zoom = { 1: 2, 2: 4, 4: 1 }[byId("pictures").style.getPropertyValue("--zoom") || 1];
  target.textContent = `Zoom: ${zoom}×`;
  byId("pictures").style.setProperty("--zoom", zoom);
  byId("pictures").classList.toggle("zoomed", zoom > 1);
  for (const view of document.querySelectorAll(".window")) view.scrollTo((view.scrollWidth - view.clientWidth) / 2, (view.scrollHeight - view.clientHeight) / 2);
});
byId("fade").addEventListener("input", ({ target }) => byId("pictures").style.setProperty("--fade", target.value / 100));
byId("outlines").addEventListener("input", ({ target }) => byId("pictures").classList.toggle("bare", !target.checked));
byId("sensitivity").addEventListener("input", showStop);
byId("sensitivity").addEventListener("change", fill);
byId("draw").addEventListener("click", () => setDrawing(byId("zoning").hidden));
addEventListener("keydown", ({ key }) => key === "Escape" && setDrawing(false));
byId("zoning").addEventListener("submit", (event) => {
  event.preventDefault();
  addZone(event.target.box.value.split(",").map((edge, place) => Math.min(1, edge / slots.after.image.size[place % 2])));
});
function applyNames() {
  names = byId("names").value;
  compareAnew();
}
byId("naming")?.addEventListener("submit", (event) => {
  event.preventDefault();
  applyNames();
});
byId("names")?.addEventListener("input", ({ target }) => target.value.trim() || applyNames()); // or they would hold unseen
byId("copy").addEventListener("click", async () => {
  getSelection().selectAllChildren(byId("caption"));
  const copied = await navigator.clipboard?.writeText(byId("caption").textContent).then(() => true, () => false);
  byId("copy").textContent = copied ? "Copied" : "Selected: press Ctrl+C"; // there is no clipboard over plain HTTP
});
showPictures();
showStop();
