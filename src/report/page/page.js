"use strict";

// Numbers sort largest first, names from A; a second click turns the order around.
function sortBy(table, heading) {
  const isNumber = heading.classList.contains("n");
  const sorted = heading.getAttribute("aria-sort");
  const ascends = sorted ? sorted === "descending" : !isNumber;
  const key = (row) => {
    const cell = row.cells[heading.cellIndex];
    return isNumber ? parseFloat(cell.dataset.key ?? cell.textContent) || 0 : cell.textContent;
  };
  const order = (a, b) => (isNumber ? key(a) - key(b) : key(a).localeCompare(key(b)));
  const body = table.tBodies[0];
  body.append(...[...body.rows].sort((a, b) => (ascends ? order(a, b) : order(b, a))));
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascends ? "ascending" : "descending");
}

for (const heading of document.querySelectorAll(".sortable th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
  heading.addEventListener("click", () => sortBy(heading.closest("table"), heading));
}

// Pointing at a name in a legend fades the other curves.
for (const entry of document.querySelectorAll(".legend [data-series]")) {
  const fade = (isOn) => {
    for (const other of entry.closest(".curves").querySelectorAll("[data-series]")) {
      other.classList.toggle("faded", isOn && other.dataset.series !== entry.dataset.series);
    }
  };
  entry.addEventListener("mouseenter", () => fade(true));
  entry.addEventListener("mouseleave", () => fade(false));
}

// A link to a folded case unfolds it.
function unfold(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}
addEventListener("click", (event) => unfold(event.target.closest("a")?.hash ?? ""));
unfold(location.hash);
