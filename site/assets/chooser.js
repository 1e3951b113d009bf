// Looks up the answer for the form's ensemble in CHOOSER, which wilsonzoo.workflows.site.chooser computes.
(() => {
  const chooser = document.getElementById("chooser");
  if (!chooser) return;
  const form = chooser.querySelector("form");
  const { spacing, group, L, T, action, beta } = form.elements;
  const reason = document.getElementById("chooser-reason");
  const table = chooser.querySelector("table");

  function createElement(tag, ...children) {
    const element = document.createElement(tag);
    element.append(...children);
    return element;
  }

  // Text between backticks becomes code.
  const formatText = (text) => text.split("`").map((part, index) => (index % 2 ? createElement("code", part) : part));

  function createRow({ cells: [name, ...cells], costs }) {
    const link = createElement("a", name);
    link.href = `models/${encodeURIComponent(name)}.html`;
    const contents = [link, ...cells, ...(CHOOSER.costs[costs]?.[`${L.value}x${T.value}`] ?? CHOOSER.missingCosts)];
    const row = createElement("tr", ...contents.map((content) => createElement("td", content)));
    for (const cell of row.cells) cell.dataset.label = CHOOSER.columns[cell.cellIndex];
    return row;
  }

  function renderAnswer() {
    const isWilson = action.value === "wilson";
    const [minSpacing, maxSpacing] = CHOOSER.spacings;
    const isValid = spacing.valueAsNumber >= minSpacing && spacing.valueAsNumber <= maxSpacing;
    beta.parentElement.hidden = !isWilson;
    chooser.classList.toggle("unanswered", !isValid);
    if (!isValid) {
      reason.textContent = `Enter a lattice spacing from ${minSpacing} to ${maxSpacing} fm.`;
      return;
    }
    const answer = CHOOSER.answers[group.value][action.value][Math.round(1000 * spacing.valueAsNumber)];
    const options = isWilson && beta.valueAsNumber > 0 ? ` ${CHOOSER.wilsonOptions} ${beta.value}` : "";
    const hint = isWilson && !options ? " Enter β to add the options for less noise." : "";
    reason.replaceChildren(createElement("strong", `Use ${answer.rows[0].cells[0]}. `), ...formatText(answer.reason), hint);
    chooser.querySelector("pre code").textContent = answer.command + options;
    table.tBodies[0].replaceChildren(...answer.rows.map(createRow));
  }

  for (const select of [L, T]) select.append(...CHOOSER.extents[select.name].map((extent) => new Option(extent, extent)));
  table.tHead.append(createElement("tr", ...CHOOSER.columns.map((name) => createElement("th", name))));
  document.getElementById("chooser-legend").textContent = CHOOSER.legend;
  bindFormToUrl(form, renderAnswer);
})();
