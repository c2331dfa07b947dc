// Plotly's charts, in one style, each with a download as SVG.

const asText = (words) => words.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;"); // Plotly reads some tags
const figureOf = (name) => document.querySelector(`[data-chart="${name}"]`);

function plot(name, { data, layout: { height = 380, ...layout } }, caption) {
  const figure = figureOf(name), box = figure.querySelector(".plot");
  const axis = (own) => ({ automargin: true, zeroline: false, gridcolor: "#e8ecf0", ...own });
  const whole = {
    font: { family: "system-ui, Arial, sans-serif", color: "#1b2430" },
    margin: { t: 10, r: 14, b: 10, l: 10 },
    showlegend: true,
    legend: { orientation: "h", yref: "container", y: 0, yanchor: "bottom" },
    hovermode: "closest",
    hoverlabel: { namelength: -1 },
    dragmode: matchMedia("(any-pointer: coarse)").matches ? false : "zoom", // a swipe must scroll the page
    ...layout,
    xaxis: axis(layout.xaxis),
    yaxis: axis(layout.yaxis),
  };
  box.style.height = `${height}px`;
  if (caption !== undefined) figure.querySelector("figcaption span").textContent = caption;
  figure.querySelector("[data-save]").onclick = async () => {
    const lines = shared.notes.flatMap((note) => note.match(/.{1,120}(\s|$)|\S+/g));
    const title = { text: lines.map(asText).join("<br>"), font: { size: 11, color: "#b3261e" }, yref: "container", y: 0.97, yanchor: "top" };
    const noted = { ...box.layout, title, margin: { ...whole.margin, t: 24 + 15 * lines.length } };
    const image = await Plotly.toImage({ data: box.data, layout: noted }, { format: "svg", width: 800, height: height + noted.margin.t });
    download(`${name}.svg`, decodeURIComponent(image.slice(image.indexOf(",") + 1)), "image/svg+xml");
  };
  return Plotly.react(box, data, whole, { displayModeBar: false, responsive: true });
}

// Each is drawn when it first comes near.
function drawCharts(charts) {
  for (const [name, chart] of Object.entries(charts)) {
    const observer = new IntersectionObserver((entries) => {
      if (!entries.at(-1).isIntersecting) return;
      observer.disconnect();
      plot(name, chart);
    }, { rootMargin: "600px" });
    observer.observe(figureOf(name));
  }
}
