// Choosing a layer, and sorting the table.
const data = JSON.parse(document.getElementById("data").textContent);

function choose(row) {
  const layers = data.rows[row];
  document.getElementById("chosen").textContent = layers.find(Boolean).name;
  document.querySelectorAll("#tiles figure").forEach((figure, side) => showLayer(figure, layers[side]));
  for (const button of document.querySelectorAll("[data-row]")) {
    button.classList.toggle("chosen", Number(button.dataset.row) === row);
  }
}

function sortBy(heading) {
  const body = document.querySelector("#layers tbody");
  const cell = (row) => row.cells[heading.cellIndex];
  const numeric = [...body.rows].every((row) => "value" in cell(row).dataset);
  const usual = numeric ? "descending" : "ascending";
  const opposite = numeric ? "ascending" : "descending";
  const order = heading.getAttribute("aria-sort") === usual ? opposite : usual;
  const compare = numeric
    ? (a, b) => cell(a).dataset.value - cell(b).dataset.value
    : (a, b) => cell(a).textContent.localeCompare(cell(b).textContent, "en", { numeric: true });
  const sign = order === "ascending" ? 1 : -1;
  for (const row of [...body.rows].sort((a, b) => sign * compare(a, b))) body.append(row);
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", order);
}

document.addEventListener("click", ({ target }) => {
  const link = target.closest("[data-row]");
  if (link) {
    choose(Number(link.dataset.row));
    document.getElementById("tiles").scrollIntoView({ block: "nearest" });
  }
  const heading = target.closest("#layers th");
  if (heading) sortBy(heading);
});
if (data.rows.length) choose(data.first);
