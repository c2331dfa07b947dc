"use strict";
// Drawings of a hull and of a crystal, in a 520 by 420 SVG. Text is only ever set through textContent.

const CENTRE = [260, 210];
const TRIANGLE = [[50, 385], [470, 385], [260, 25]];
const TETRAHEDRON = [[0, 0.612, 0], [-0.5, -0.204, 0.289], [0.5, -0.204, 0.289], [0, -0.204, -0.577]];
const SPECIES_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#7a4fa3", "#8c6d31"];

function shape(parent, tag, attributes, text) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (text !== undefined) node.textContent = text;
  return parent.appendChild(node);
}

const line = (svg, [x1, y1], [x2, y2], more = {}) => shape(svg, "line", { x1, y1, x2, y2, ...more });
const label = (svg, [x, y], text, more = {}) => shape(svg, "text", { x, y, ...more }, text);
const mix = (weights, rows) => rows[0].map((_, k) => rows.reduce((sum, row, i) => sum + weights[i] * row[k], 0));
const unit = (size, index) => Array.from({ length: size }, (_, k) => Number(k === index));

function turned([x, y, z], { yaw, pitch }, scale) {
  const [across, depth] = [x * Math.cos(yaw) + z * Math.sin(yaw), z * Math.cos(yaw) - x * Math.sin(yaw)];
  const up = y * Math.cos(pitch) - depth * Math.sin(pitch);
  return [CENTRE[0] + scale * across, CENTRE[1] - scale * up, y * Math.sin(pitch) + depth * Math.cos(pitch)];
}

// Draws the axes, and returns a function from values to places.
function axes(svg, [left, right], [bottom, top], xTitle, yTitle) {
  const place = (x, y) => [64 + (440 * (x - left)) / (right - left), 365 - (345 * (y - bottom)) / (top - bottom)];
  line(svg, place(left, bottom), place(right, bottom), { class: "frame" });
  line(svg, place(left, bottom), place(left, top), { class: "frame" });
  for (const share of [0, 0.25, 0.5, 0.75, 1]) {
    const [x, y] = [left + share * (right - left), bottom + share * (top - bottom)];
    label(svg, [place(x, y)[0], 384], x.toFixed(2));
    label(svg, [40, place(x, y)[1] + 4], y.toFixed(2));
  }
  label(svg, [284, 410], xTitle);
  label(svg, [0, 0], yTitle, { transform: "translate(12 192) rotate(-90)" });
  return place;
}

// How a hull of this many elements is laid out: where a point goes, and what to say of it.
function layout(svg, view, angles) {
  const { elements, points } = view, size = elements.length;
  const lowest = Math.min(-0.02, ...points.map((point) => point[3])) * 1.08;
  const ceiling = Math.min(0.4, Math.max(0.05, ...points.map((point) => point[2])) * 1.05);
  if (size === 2) {
    const top = Math.min(0.4, Math.max(0.05, ...points.map((point) => point[3])) * 1.05);
    const place = axes(svg, [0, 1], [lowest, top], `Fraction of ${elements[1]}`, "Formation energy (eV/atom)");
    return { at: (formation, shares) => place(shares[1], Math.min(formation, top)), caption: "" };
  }
  if (size > 4) {
    const right = Math.min(0.4, Math.max(0.05, ...points.map((point) => point[3])) * 1.05);
    const place = axes(svg, [lowest, right], [0, ceiling], "Formation energy (eV/atom)", "Above the hull (eV/atom)");
    const at = (formation, _, distance) => place(Math.min(formation, right), Math.min(distance, ceiling));
    return { at, caption: "Points beyond the axes are drawn on their edge." };
  }
  const at = size === 3 ? (_, shares) => mix(shares, TRIANGLE) : (_, shares) => turned(mix(shares, TETRAHEDRON), angles, 305);
  const corners = elements.map((_, index) => at(0, unit(size, index)));
  const middle = mix(elements.map(() => 1 / size), corners);
  corners.forEach((corner, index) => {
    corners.slice(index + 1).forEach((other) => line(svg, corner, other, { class: "frame" }));
    const reach = 17 / (Math.hypot(corner[0] - middle[0], corner[1] - middle[1]) || 1);
    const [x, y] = mix([1 + reach, -reach], [corner, middle]);
    label(svg, [x, y + 5], elements[index], { "font-weight": 700 });
  });
  return { at, caption: `Lines join phases that coexist.${size === 4 ? " Drag to turn." : ""}` };
}

// Returns a caption. `choose` is called with a discovery's step when it is clicked.
function drawHull(svg, view, angles, choose) {
  svg.replaceChildren();
  svg.classList.toggle("turnable", view.elements.length === 4);
  const { at, caption } = layout(svg, view, angles);
  for (const ends of view.edges) line(svg, ...ends.map(([formation, ...shares]) => at(formation, shares)));
  const kindOf = (step) => (!step ? "known" : view.queries[step - 1].find ? "found" : "queried");
  for (const [kind, r] of Object.entries({ known: 3, queried: 3.2, found: 4.6 })) {
    for (const [formula, step, distance, formation, ...shares] of view.points) {
      if (kindOf(step) !== kind) continue;
      const [cx, cy] = at(formation, shares, distance), dot = shape(svg, "circle", { cx, cy, r, class: kind });
      shape(dot, "title", {}, `${formula}${step ? `, query ${step}` : ""}: ${distance} eV/atom above the hull`);
      if (distance === 0) shape(svg, "circle", { cx, cy, r: 7.5, class: "ring" });
      if (kind === "found") dot.addEventListener("pointerdown", () => choose(step));
    }
  }
  return `The hull at the end; known phases far above it are left out. ${caption}`;
}

// Atoms on a face, an edge or a corner of the cell are drawn on every side.
function withImages({ species, fractions }) {
  return species.flatMap((symbol, site) => {
    const choices = fractions[site].map((x) => (x < 0.03 ? [x, x + 1] : x > 0.97 ? [x, x - 1] : [x]));
    return choices[0].flatMap((a) => choices[1].flatMap((b) => choices[2].map((c) => ({ symbol, place: [a, b, c] }))));
  });
}

function drawStructure(svg, find, elements, radii, angles) {
  svg.replaceChildren();
  svg.classList.toggle("turnable", Boolean(find));
  if (!find) return;
  const position = (place) => mix(place.map((x) => x - 0.5), find.cell);
  const corners = [...Array(8).keys()].map((bits) => [bits & 1, (bits >> 1) & 1, bits >> 2]);
  const scale = 205 / (0.7 + Math.max(...corners.map((corner) => Math.hypot(...position(corner)))));
  const seen = (place) => turned(position(place), angles, scale);
  corners.forEach((corner, bits) => {
    for (const bit of [1, 2, 4]) if (!(bits & bit)) line(svg, seen(corner), seen(corners[bits | bit]));
  });
  const atoms = withImages(find).map(({ symbol, place }) => ({ symbol, at: seen(place) }));
  for (const { symbol, at: [cx, cy] } of atoms.sort((first, second) => first.at[2] - second.at[2])) {
    const fill = SPECIES_COLOURS[elements.indexOf(symbol) % SPECIES_COLOURS.length];
    shape(shape(svg, "circle", { cx, cy, r: 0.38 * scale * radii[symbol], fill, class: "atom" }), "title", {}, symbol);
  }
}

function turnable(svg, angles, redraw) {
  svg.addEventListener("pointermove", (event) => {
    if (!event.buttons || !svg.classList.contains("turnable")) return;
    angles.yaw += event.movementX / 100;
    angles.pitch += event.movementY / 100;
    redraw();
  });
  return angles;
}
