// Draws each candidate of a shortlist, with the functions of drawing.js.
for (const svg of document.querySelectorAll("svg[data-structure]")) {
  const crystal = JSON.parse(svg.dataset.structure), elements = Object.keys(crystal.radii);
  const redraw = () => drawStructure(svg, crystal, elements, crystal.radii, angles);
  const angles = turnable(svg, { yaw: 0.45, pitch: 0.3 }, redraw);
  redraw();
  elements.forEach((symbol, index) => {
    const key = svg.nextElementSibling.appendChild(document.createElement("span"));
    key.textContent = `● ${symbol}`;
    key.style.color = SPECIES_COLOURS[index % SPECIES_COLOURS.length];
  });
}
