// Sorts a table by the column whose heading is pressed. Cells without a figure stay last either way.
for (const heading of document.querySelectorAll("table.sortable th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const words = heading.classList.contains("l");
    const before = heading.getAttribute("aria-sort");
    const rising = before ? before === "descending" : words;
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
    const sign = rising ? 1 : -1;
    const order = (first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
      const [x, y] = [a.dataset.value, b.dataset.value];
      if (words && !x && !y) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
      return x && y ? sign * (x - y) : !x - !y;
    };
    body.append(...[...body.rows].sort(order));
  });
}

for (const link of document.querySelectorAll('a[href^="#row-"], a[href^="#claim-"]')) {
  link.addEventListener("click", () => (document.querySelector(link.hash).open = true));
}

for (const section of document.querySelectorAll("section:has(> details + details)")) {
  const button = document.createElement("button");
  button.append("Open or close all");
  section.prepend(button);
  button.addEventListener("click", () => {
    const folds = [...section.querySelectorAll(":scope > details")];
    const opening = folds.some((fold) => !fold.open);
    for (const fold of folds) fold.open = opening;
  });
}
