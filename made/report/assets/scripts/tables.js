// What every page has: tables that sort, and download as CSV or LaTeX.

const byId = (id) => document.getElementById(id);
const shared = JSON.parse(byId("shared").textContent);

function element(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function download(name, text, type = "text/plain") {
  const href = URL.createObjectURL(new Blob([text], { type }));
  Object.assign(document.createElement("a"), { href, download: name.replace(/[^\w.-]+/g, "_") }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

// Text that a spreadsheet would run as a formula gets a leading apostrophe.
function asCsv(rows) {
  const inert = (text) => (/^[=+\-@\t\r]/.test(text) && Number.isNaN(Number(text)) ? `'${text}` : text);
  const notes = shared.notes.length ? [shared.notes.join(" ")] : [];
  const noted = rows.map((row, index) => [...row, ...notes.map((note) => (index ? note : "Warnings"))]);
  return noted.map((row) => row.map((text) => `"${inert(text).replaceAll('"', '""')}"`).join(",") + "\n").join("");
}

function asLatex([headings, ...rows], columns) {
  const line = (cells) => cells.map((text) => [...text].map((sign) => shared.latex[sign] ?? sign).join("")).join(" & ");
  const body = rows.map((row) => `{}${line(row)} \\\\`);
  const notes = shared.notes.map((note) => `\n${line([note])}`);
  const head = [`\\begin{tabular}{${columns}}`, "\\toprule", `${line(headings)} \\\\`, "\\midrule"];
  return [...head, ...body, "\\bottomrule", "\\end{tabular}", ...notes, ""].join("\n");
}

// A row is { cells, choose, isChosen }. With `choose`, its formula is a button.
class Table {
  constructor(box) {
    this.headings = [...box.querySelectorAll("th")];
    this.body = box.querySelector("tbody");
    this.rows = [...this.body.rows].map((node) => ({ node, cells: [...node.cells].map((cell) => cell.textContent) }));
    this.limit = Infinity;
    this.onSort = (order) => this.sort(order);
    this.headings.forEach((heading, column) => {
      heading.onclick = () => {
        const isRising = heading.ariaSort ? heading.ariaSort === "descending" : !this.isNumber(column);
        this.onSort((column + 1) * (isRising ? 1 : -1));
      };
    });
    for (const button of box.querySelectorAll("[data-save]")) {
      button.onclick = () => download(`${box.dataset.table}.${button.dataset.save}`, this.text(button.dataset.save));
    }
  }

  isNumber(column) {
    return this.headings[column].classList.contains("number");
  }

  // `order` is the column's number from 1, negative to descend, or 0 for the rows' own order.
  sort(order) {
    this.order = order;
    this.headings.forEach((heading, column) => {
      heading.ariaSort = Math.abs(order) === column + 1 ? (order > 0 ? "ascending" : "descending") : null;
    });
    this.show(this.rows);
  }

  sorted() {
    const column = Math.abs(this.order) - 1;
    if (!this.headings[column]) return this.rows;
    const compareTexts = new Intl.Collator("en", { numeric: true }).compare;
    const number = (row) => parseFloat(row.cells[column].replace(/[,$]|^over |^under /g, ""));
    return [...this.rows].sort((a, b) => {
      if (!this.isNumber(column)) return compareTexts(a.cells[column], b.cells[column]) * Math.sign(this.order);
      return Number.isNaN(number(a)) - Number.isNaN(number(b)) || (number(a) - number(b)) * Math.sign(this.order) || 0;
    });
  }

  show(rows) {
    const focused = this.body.contains(document.activeElement) ? document.activeElement.closest("tr").sectionRowIndex : -1;
    this.rows = rows;
    this.body.replaceChildren(...this.sorted().slice(0, this.limit).map((row) => row.node ?? this.node(row)));
    this.body.rows[focused]?.querySelector("button")?.focus({ preventScroll: true });
  }

  node(row) {
    const node = Object.assign(document.createElement("tr"), { className: row.isChosen ? "chosen" : "" });
    row.cells.forEach((text, column) => {
      const isButton = row.choose && this.headings[column].textContent === "Formula";
      const cell = element(node, "td", isButton ? "" : text, this.isNumber(column) ? "number" : "");
      if (isButton) element(cell, "button", text).onclick = row.choose;
    });
    return node;
  }

  text(format) {
    const rows = [this.headings.map((heading) => heading.textContent), ...this.sorted().map((row) => row.cells)];
    return format === "csv" ? asCsv(rows) : asLatex(rows, rows[0].map((_, column) => (this.isNumber(column) ? "r" : "l")).join(""));
  }
}

const tables = Object.fromEntries([...document.querySelectorAll("[data-table]")].map((box) => [box.dataset.table, new Table(box)]));
