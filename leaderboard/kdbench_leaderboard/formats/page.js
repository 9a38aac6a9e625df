"use strict";

// Each line is a tbody of its own, so that its details move and hide with it.
function sortBy(table, heading) {
  const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  const keyed = [...table.tBodies].map((line) => {
    const cell = line.rows[0].cells[heading.cellIndex];
    return { line, text: cell.textContent.trim(), value: Number(cell.dataset.value) };
  });
  keyed.sort((a, b) => {
    if (!a.text || !b.text) return !a.text - !b.text;
    return direction * (Number.isNaN(a.value) ? a.text.localeCompare(b.text) : a.value - b.value);
  });
  table.append(...keyed.map(({ line }) => line));
}

function filter(table, query) {
  const words = query.toLowerCase().split(/\s+/);
  for (const line of table.tBodies) {
    const texts = [...line.rows[0].cells].filter((cell) => !cell.dataset.value);
    const text = texts.map((cell) => cell.textContent.toLowerCase()).join(" ");
    line.hidden = !words.every((word) => text.includes(word));
  }
}

for (const sheet of document.querySelectorAll(".sheet")) {
  const table = sheet.querySelector("table");
  for (const heading of table.tHead.rows[0].cells) {
    heading.addEventListener("click", () => sortBy(table, heading));
  }
  for (const button of table.querySelectorAll("[aria-expanded]")) {
    button.addEventListener("click", () => {
      const details = button.closest("tbody").rows[1];
      details.hidden = !details.hidden;
      button.setAttribute("aria-expanded", !details.hidden);
    });
  }
  sheet.querySelector("input")?.addEventListener("input", (event) => filter(table, event.target.value));
}

document.getElementById("theme").addEventListener("click", () => {
  const style = document.documentElement.style;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  style.colorScheme = (style.colorScheme || preferred) === "dark" ? "light" : "dark";
});
