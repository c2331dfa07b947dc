// The controls: sorting tables, and choosing an episode and a discovery.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const KEYS = ["policy", "system", "episode"];
const shown = { view: null, step: 0, request: 0 };
const hullAngles = turnable(byId("hull"), { yaw: -0.14, pitch: 0.5 }, showHull);
const structureAngles = turnable(byId("structure"), { yaw: 0.45, pitch: 0.3 }, () => showStructure(shown.step));

function element(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function sortBy(heading) {
  const table = heading.closest("table"), isNumber = heading.classList.contains("number");
  const rising = heading.ariaSort ? heading.ariaSort === "descending" : !isNumber;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = rising ? "ascending" : "descending";
  const text = (row) => row.cells[heading.cellIndex].textContent;
  const number = (row) => parseFloat(text(row).replace(/[,$<> ]/g, "")) || 0;
  const order = (a, b) => (isNumber ? number(a) - number(b) : text(a).localeCompare(text(b))) * (rising ? 1 : -1);
  table.tBodies[0].append(...[...table.tBodies[0].rows].sort(order));
}

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// Each list offers only what exists for the choices before it.
async function showEpisode() {
  let episodes = data.episodes;
  for (const key of KEYS) {
    const select = byId(key), before = select.value, values = [...new Set(episodes.map((each) => String(each[key])))];
    select.replaceChildren(...values.map((value) => new Option(value, value, false, value === before)));
    episodes = episodes.filter((each) => String(each[key]) === select.value);
  }
  const request = ++shown.request, view = await unpack(episodes[0].view);
  if (request !== shown.request) return;
  shown.view = view;
  Object.assign(byId("failure"), { textContent: `Not scored. ${view.failure}`, hidden: !view.failure });
  showHull();
  showQueries();
  showStructure(view.queries.findIndex((query) => query.find) + 1);
  showTranscript();
  byId("episodes").dataset.shown = KEYS.map((key) => episodes[0][key]).join("/");
}

function showHull() {
  byId("hull-caption").textContent = drawHull(byId("hull"), shown.view, hullAngles, showStructure);
}

const newness = (find) => [find.new_framework ? "new framework" : "known framework", find.new_type ? "new type" : "template type"].join(", ");

function showQueries() {
  const body = byId("queries").tBodies[0];
  body.replaceChildren();
  shown.view.queries.forEach((query, index) => {
    const row = body.insertRow();
    row.hidden = byId("only-found").checked && !query.find;
    element(row, "td", index + 1, "number");
    if (query.find) element(element(row, "td"), "button", query.formula).onclick = () => showStructure(index + 1);
    else element(row, "td", query.formula);
    element(row, "td", query.verdict);
    element(row, "td", query.distance === null ? "" : query.distance.toFixed(3), "number");
    element(row, "td", [query.find ? newness(query.find) : query.reason, query.properties, query.fallback && "fallback"].filter(Boolean).join("; "));
  });
}

function showStructure(step) {
  const { queries, elements } = shown.view, query = queries[step - 1], find = query?.find;
  shown.step = step;
  drawStructure(byId("structure"), find, elements, data.radii, structureAngles);
  byId("species").replaceChildren();
  for (const symbol of elements.filter((each) => find && find.species.includes(each))) {
    element(byId("species"), "span", `● ${symbol}`).style.color = SPECIES_COLOURS[elements.indexOf(symbol) % SPECIES_COLOURS.length];
  }
  byId("structure-caption").textContent = find
    ? `${query.formula}, query ${step}: space group ${find.space_group ?? "unknown"}, ${newness(find)}. Drag to turn; choose another below.`
    : "This episode has no discovery.";
  for (const row of byId("queries").tBodies[0].rows) row.classList.toggle("chosen", row.sectionRowIndex === step - 1);
}

function showTranscript() {
  const place = byId("transcript");
  place.replaceChildren();
  if (shown.view.transcript.length) element(place, "h3", "Transcript");
  for (const exchange of shown.view.transcript) {
    const { step, component, input_tokens: read, output_tokens: written } = exchange, details = element(place, "details");
    element(details, "summary", `Query ${step}, ${component}: ${read} tokens in, ${written} out`);
    const prompt = element(details, "details");
    element(prompt, "summary", "Prompt");
    for (const message of exchange.messages) element(prompt, "pre", message.content);
    element(details, "pre", exchange.reply || `No reply: ${exchange.error}`);
  }
}

for (const heading of document.querySelectorAll(".sortable th")) heading.onclick = () => sortBy(heading);
for (const key of KEYS) byId(key).onchange = showEpisode;
byId("only-found").onchange = () => {
  showQueries();
  showStructure(shown.step);
};
showEpisode();
