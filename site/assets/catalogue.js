// Sorts and filters the table of models. Each row's `data-matches` has the values of the controls that it matches.
(() => {
  const catalogue = document.getElementById("catalogue");
  if (!catalogue) return;
  const form = catalogue.querySelector("form");
  const { r, words, sort } = form.elements;
  const body = catalogue.querySelector("tbody");
  const rows = [...body.rows];
  const headings = [...catalogue.querySelectorAll("th")];
  const collator = new Intl.Collator("en", { numeric: true });
  // The collator alone would put 6.281 after 6.3.
  const compareValues = (a, b) => Number(a) - Number(b) || collator.compare(a, b);

  function matchesFilters(row) {
    const matches = JSON.parse(row.dataset.matches);
    return (
      [...form.querySelectorAll("select")].every(({ name, value }) => !value || matches[name].includes(value)) &&
      (!r.value || !matches.r || matches.r.includes(Number(r.value))) &&
      words.value.toLowerCase().split(/\s+/).every((word) => matches.words.includes(word))
    );
  }

  // `sort` is a column's heading, after "-" for descending order.
  function renderTable() {
    const sign = sort.value.startsWith("-") ? -1 : 1;
    const column = headings.findIndex((heading) => heading.textContent === sort.value.replace(/^-/, ""));
    const compareRows = (a, b) => sign * compareValues(a.cells[column].textContent, b.cells[column].textContent);
    const orderedRows = column < 0 ? rows : rows.toSorted(compareRows);
    // Moving a row between the press and the release of a click would cancel the click.
    if (orderedRows.some((row, index) => row !== body.rows[index])) body.append(...orderedRows);
    for (const heading of headings) heading.removeAttribute("aria-sort");
    headings[column]?.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    for (const row of rows) row.hidden = !matchesFilters(row);
    catalogue.querySelector("output").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} models`;
  }

  for (const heading of headings) {
    heading.addEventListener("click", () => {
      sort.value = sort.value === heading.textContent ? `-${heading.textContent}` : heading.textContent;
      sort.dispatchEvent(new Event("input", { bubbles: true }));
    });
  }
  bindFormToUrl(form, renderTable);
})();
