// One episode at one query: its hull, its tables, a crystal and its transcript.

const KINDS = { known: ["known", "#8793a1"], query: ["queried", "#e69f00"], discovery: ["discovery", "#0072b2"] };
const VIEWS = { triangle: "phase triangle", depth: "against the starting hull" };
const REACH = 20; // pixels, from a click or a tap to its point
const TOP = 0.4; // eV/atom; a formation energy above it is marked as off the scale
const episodeViewer = new CrystalViewer(document.querySelector('[data-viewer="episode"]'));
const fractionOf = ({ crystal }, symbol) => crystal.species.filter((each) => each === symbol).length / crystal.species.length;
const onTriangle = ([, right, top]) => [right + top / 2, (top * Math.sqrt(3)) / 2];

// Every crystal that there is at this step, with its distance from the hull as it then stood.
function pointsAt(system, view, step) {
  const hull = view.hulls.findLast((each) => each.step <= step);
  const known = system.known.map((entry, index) => ({ ...entry, id: `k${index}`, kind: "known", distance: hull.known[index], about: "known" }));
  const queries = view.queries.slice(0, step).map((query, index) => {
    const verdict = query.sunk_at && query.sunk_at <= step ? `sunk by query ${query.sunk_at}` : query.verdict;
    const kind = verdict === "discovery" ? verdict : "query";
    return { ...query, verdict, kind, id: `q${index + 1}`, step: index + 1, distance: hull.queries[index], about: `query ${index + 1}, ${verdict}` };
  });
  const targets = system.targets.map((entry, index) => {
    const at = view.found_at[index], isFound = at !== null && at <= step;
    const verdict = isFound ? `found at query ${at}` : at === null ? "missed" : "not yet";
    return { ...entry, id: `t${index}`, isFound, verdict, about: `a target, ${verdict}` };
  });
  return { known, queries, targets, edges: hull.edges };
}

function described(point) {
  const distance = point.distance === undefined ? "" : point.distance ? `, ${point.distance.toFixed(4)} eV/atom above the hull` : ", on the hull";
  return `${point.formula}: ${point.about}${distance}. Formation energy ${point.energy.toFixed(3)} eV/atom.`;
}

function lowerEnvelope(places) {
  const chain = [];
  const isBelow = (a, b, c) => (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]) > 0;
  for (const place of places.sort((a, b) => a[0] - b[0] || a[1] - b[1])) {
    if (chain.at(-1)?.[0] === place[0]) continue;
    while (chain.length > 1 && !isBelow(chain.at(-2), chain.at(-1), place)) chain.pop();
    chain.push(place);
  }
  return chain;
}

function hullChart(elements, { known, queries, targets, edges }, along, shown) {
  const isTriangle = along === "triangle", isDepth = along === "depth", height = (point) => (isDepth ? point.above_known : point.energy);
  const across = (point) => (isDepth ? point.energy - point.above_known : fractionOf(point, along));
  const place = (point) => (isTriangle ? onTriangle(elements.map((symbol) => fractionOf(point, symbol))) : [across(point), Math.min(height(point), TOP)]);
  const path = (places) => ({ x: places.map((each) => each?.[0] ?? null), y: places.map((each) => each?.[1] ?? null) });
  const trace = (points, name, marker, more) => ({
    ...path(points.map(place)), name, marker, mode: "markers", cliponaxis: false,
    ids: points.map((point) => point.id), hovertext: points.map(described), hoverinfo: "text", ...more,
  });
  // Where crystals coincide, only the lowest is drawn, so that none hides a stable one. The tables have them all.
  const lowest = new Map();
  for (const point of [...queries.filter((each) => each.crystal), ...known].sort((a, b) => b.distance - a.distance)) {
    lowest.set(place(point).map((value) => value.toFixed(4)).join(), point);
  }
  const points = [...lowest.values()], isOff = (point) => !isTriangle && height(point) > TOP;
  const stable = points.filter((point) => point.distance === 0);
  const lines = isTriangle ? edges.flatMap((edge) => [...edge.map(onTriangle), null]) : isDepth ? [] : lowerEnvelope(stable.map(place));
  const first = isTriangle ? [] : lowerEnvelope(known.filter((point) => point.above_known <= 0).map(place));
  const data = [
    { ...path(lines), mode: "lines", line: { color: "#aab4c0", width: 1 }, hoverinfo: "skip", showlegend: false },
    { ...path(first), name: "starting hull", mode: "lines", line: { color: "#556170", width: 1, dash: "dash" }, hoverinfo: "skip" },
    trace(targets.filter((each) => !each.isFound), "target, not found", { symbol: "diamond-open", size: 15, color: "#d55e00" }),
    trace(targets.filter((each) => each.isFound), "target, found", { symbol: "diamond", size: 17, color: "#009e73" }),
    ...Object.entries(KINDS).map(([kind, [name, color]]) => trace(points.filter((each) => each.kind === kind && !isOff(each)), name, { color, size: 8 })),
    trace(points.filter(isOff), "off the scale", { symbol: "triangle-up", size: 10, color: "#8c6d31" }),
    trace(stable, "on the hull", { symbol: "circle-open", size: 12, color: "#1b2430" }),
    trace(shown ? [shown] : [], "shown", { symbol: "square-open", size: 20, color: "#cc79a7" }, { hoverinfo: "skip" }),
  ].filter((each) => each.x.length);
  const corners = [[0, 0, -14], [1, 0, -14], [0.5, Math.sqrt(3) / 2, 16]];
  const layout = isTriangle
    ? {
        xaxis: { visible: false, range: [-0.06, 1.06], constrain: "domain" },
        yaxis: { visible: false, range: [-0.08, 0.95], scaleanchor: "x", constrain: "domain" },
        annotations: corners.map(([x, y, yshift], index) => ({ x, y, yshift, text: elements[index], showarrow: false })),
      }
    : isDepth
    ? { xaxis: { title: { text: "Formation energy of the starting hull there (eV/atom)" } }, yaxis: { title: { text: "Above the starting hull (eV/atom)" } } }
    : { xaxis: { title: { text: `Fraction of ${along}` }, range: [-0.04, 1.04] }, yaxis: { title: { text: "Formation energy (eV/atom)" } } };
  return { data, layout: { ...layout, height: 440 } };
}

function hullCaption(elements, along) {
  const choose = "Click a point, or a formula in a table, to see its crystal.";
  if (along === "triangle") return `The lowest crystal at each composition, and the hull's tie lines. ${choose}`;
  const projected = elements.length > 2 && along !== "depth" ? " The other elements are projected out, so a ringed crystal is on the hull even if it is above the line." : "";
  return `Crystals above ${TOP} eV/atom are drawn there, as triangles.${projected} ${choose}`;
}

function showTranscript(exchanges) {
  const place = byId("transcript");
  if (place.exchanges === exchanges) return;
  place.exchanges = exchanges;
  place.replaceChildren();
  if (exchanges.length) element(place, "h3", "Transcript");
  for (const exchange of exchanges) {
    const details = element(place, "details");
    if (exchange.calls) {
      element(details, "summary", `Query ${exchange.step}, tools`);
      element(details, "pre", exchange.calls);
      continue;
    }
    element(details, "summary", `Query ${exchange.step}, ${exchange.component}: ${exchange.input_tokens} tokens in, ${exchange.output_tokens} out`);
    const prompt = element(details, "details");
    element(prompt, "summary", "Prompt");
    for (const message of exchange.messages) element(prompt, "pre", message.content);
    if (!exchange.messages.length) element(prompt, "p", "This run's prompts are too long for the page. `made transcript --prompts` shows them.");
    element(details, "pre", exchange.reply || `No reply: ${exchange.error}`);
  }
}

async function showEpisode(run, data) {
  let episodes = run.episodes; // each menu offers only what exists for the choices before it
  for (const key of ["policy", "system", "episode"]) {
    const value = chosen(key, [...new Set(episodes.map((each) => String(each[key])))]);
    episodes = episodes.filter((each) => String(each[key]) === value);
  }
  const [episode] = episodes, last = (view) => view.queries.length;
  const [system, view] = await Promise.all([data.systems[episode.known], data.episodes[run.episodes.indexOf(episode)]].map(unpack));
  const wanted = parseInt(address.get("step")), step = wanted >= 0 ? Math.min(wanted, last(view)) : last(view);
  Object.assign(control("step"), { max: last(view), value: step });
  const views = [...([[], ["triangle", "depth"]][system.elements.length - 2] ?? ["depth"]), ...[...system.elements].reverse()];
  const along = chosen("view", views, views.map((each) => VIEWS[each] ?? `energy along ${each}`));
  const points = pointsAt(system, view, step), found = points.queries.filter((each) => each.kind === "discovery");
  const relaxed = points.queries.filter((each) => each.crystal);
  const usual = step < last(view) ? relaxed.at(-1) : found.at(-1) ?? relaxed.at(-1);
  const shown = [...relaxed, ...points.known, ...points.targets].find((each) => each.id === address.get("crystal")) ?? usual;

  byId("progress").textContent = `${step} of ${last(view)}; discoveries: ${found.length}`;
  Object.assign(byId("failure"), { textContent: `Not scored. ${view.failure}`, hidden: !view.failure });
  const row = (point, cells) => ({ cells, choose: point.crystal && (() => address.set({ crystal: point.id })), isChosen: point === shown });
  const listed = (control("only").checked = address.get("only") === "1") ? found : points.queries;
  tables.queries.show(listed.map((each) => row(each, [`${each.step}`, each.formula, each.verdict, each.note, each.crystal ? each.distance.toFixed(4) : ""])));
  tables.targets.show(points.targets.map((each) => row(each, [each.formula, each.verdict, each.energy.toFixed(3)])));
  tables.known.show(points.known.map((each) => row(each, [each.formula, each.distance.toFixed(4)])));
  byId("targets").hidden = !points.targets.length;
  episodeViewer.show(shown?.crystal, shown?.formula, shown ? described(shown) : "No structure has been relaxed yet.");
  showTranscript(view.transcript);
  await plot("hull", hullChart(system.elements, points, along, shown), hullCaption(system.elements, along));
}

// Plotly's own click gives the point last hovered over, which on a touch screen is that of the tap before.
figureOf("hull").addEventListener("pointerdown", (down) => {
  const from = ({ x, y, width = 0, height = 0 }) => Math.hypot(x + width / 2 - down.x, y + height / 2 - down.y);
  const points = [...figureOf("hull").querySelectorAll(".scatterlayer .point")].map((node) => [from(node.getBoundingClientRect()), node.__data__.id]);
  const [distance, crystal] = points.reverse().sort((a, b) => Math.round(a[0]) - Math.round(b[0]))[0] ?? []; // the topmost of a tie
  onpointerup = ({ x, y }) => {
    onpointerup = null;
    if (distance < REACH && from({ x, y }) < REACH / 2) address.set({ crystal });
  };
}, true);

let playing = null;

function setPlaying(isOn) {
  const slider = control("step");
  clearInterval(playing);
  playing = null;
  byId("play").textContent = isOn ? "Pause" : "Play";
  if (!isOn) return;
  address.set({ step: slider.value === slider.max ? 0 : slider.value, crystal: "" });
  playing = setInterval(() => {
    if (document.body.dataset.shown !== location.hash) return; // a slow computer must not skip queries
    const step = Number(address.get("step", slider.max));
    if (step >= Number(slider.max)) setPlaying(false);
    else address.set({ step: step + 1 }, true);
  }, 400);
}

byId("play").onclick = () => setPlaying(!playing);
