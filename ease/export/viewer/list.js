// A sortable list of objects, for mouse and keyboard. Only the lines in sight are in the document,
// since a survey can have a hundred thousand.
const LINE_PIXELS = 26;

const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });

class ObjectList {
  rows = []; // of the table of objects, in the order shown
  selected = -1;

  constructor(box, header, { columns, colour, onSelect, onOpen }) {
    Object.assign(this, { box, columns, colour, onSelect, onOpen });
    this.buttons = columns.map((column) => {
      const button = element("button", column.name);
      button.addEventListener("click", () => this.sortBy(column));
      return button;
    });
    header.append(...this.buttons);
    this.sortBy(columns.find((column) => column.largestFirst));
    box.addEventListener("scroll", () => this.draw());
    box.addEventListener("keydown", (event) => this.onKey(event));
    box.addEventListener("click", (event) => this.onClick(event));
    new ResizeObserver(() => this.draw()).observe(box);
  }

  sortBy(column) {
    this.descending = column === this.column ? !this.descending : Boolean(column.largestFirst);
    this.column = column;
    const order = this.descending ? "descending" : "ascending";
    for (const [index, button] of this.buttons.entries()) {
      const active = this.columns[index] === column;
      button.ariaLabel = active ? `${column.name}, ${order}` : null;
      if (active) button.dataset.order = order;
      else delete button.dataset.order;
    }
    this.box.scrollTop = 0;
    this.show(this.rows);
  }

  show(rows) {
    const { value } = this.column;
    const compare = (a, b) => (typeof a === "string" ? a.localeCompare(b) : a - b);
    this.rows = rows.sort((a, b) => (this.descending ? -1 : 1) * compare(value(a), value(b)) || a - b);
    this.box.firstChild.style.height = `${rows.length * LINE_PIXELS}px`;
    this.select(this.selected);
  }

  select(row) {
    this.selected = row;
    const top = this.rows.indexOf(row) * LINE_PIXELS;
    const { scrollTop, clientHeight } = this.box;
    if (top >= 0) this.box.scrollTop = Math.min(top, Math.max(scrollTop, top + LINE_PIXELS - clientHeight));
    this.draw();
  }

  onClick({ target, detail }) {
    const line = target.closest("[role=option]");
    if (!line) return;
    const row = this.rows[line.ariaPosInSet - 1];
    this.onSelect(row);
    if (detail === 2) this.onOpen(row);
  }

  onKey(event) {
    const at = this.rows.indexOf(this.selected);
    const page = Math.floor(this.box.clientHeight / LINE_PIXELS);
    const last = this.rows.length - 1;
    const to = {
      ArrowDown: at + 1, ArrowUp: at - 1, PageDown: at + page, PageUp: at - page,
      Home: 0, End: last, Enter: at, " ": at,
    }[event.key];
    if (to === undefined || last < 0) return;
    event.preventDefault();
    const row = this.rows[Math.max(0, Math.min(to, last))];
    this.onSelect(row);
    if (event.key === "Enter") this.onOpen(row);
  }

  draw() {
    const first = Math.floor(this.box.scrollTop / LINE_PIXELS);
    const inSight = this.rows.slice(first, first + Math.ceil(this.box.clientHeight / LINE_PIXELS) + 1);
    this.box.firstChild.replaceChildren(...inSight.map((row, index) => this.line(row, first + index)));
    if (inSight.includes(this.selected)) this.box.setAttribute("aria-activedescendant", `object-${this.selected}`);
    else this.box.removeAttribute("aria-activedescendant");
  }

  line(row, position) {
    const line = Object.assign(element("div"), {
      id: `object-${row}`, className: "cells", role: "option", ariaSelected: row === this.selected,
      ariaPosInSet: position + 1, ariaSetSize: this.rows.length,
      style: `top: ${position * LINE_PIXELS}px; height: ${LINE_PIXELS}px`,
    });
    line.append(...this.columns.map(({ value, text = String }) => element("span", text(value(row)))));
    line.title = line.firstChild.textContent;
    const rgb = this.colour(row);
    if (rgb) line.firstChild.prepend(Object.assign(element("i"), { style: `background: rgb(${rgb})` }));
    return line;
  }
}
