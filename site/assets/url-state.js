// Keeps a form's values in the URL's query, so that a link, a reload and Back all restore them.
// `render` is called at the start and after each change. Values that equal their defaults are left out of the URL.
function bindFormToUrl(form, render) {
  const controls = [...form.elements].filter((control) => control.name);
  const getDefault = (control) =>
    control.dataset.default ?? (control.options ? control.options[0].value : control.defaultValue);
  const defaults = new Map(controls.map((control) => [control, getDefault(control)]));
  let typingControl = null;

  function restoreValues() {
    const query = new URLSearchParams(location.search);
    for (const control of controls) {
      control.value = query.get(control.name) ?? defaults.get(control);
      if (control.selectedIndex < 0) control.value = defaults.get(control);
    }
    typingControl = null;
    render();
  }

  function storeValues({ target }) {
    const url = new URL(location);
    for (const control of controls) {
      if (control.value === defaults.get(control)) url.searchParams.delete(control.name);
      else url.searchParams.set(control.name, control.value);
    }
    if (url.href !== location.href) {
      // Consecutive keystrokes in one field share a history entry.
      history[target === typingControl ? "replaceState" : "pushState"](null, "", url);
      typingControl = target.matches("input:not([type=hidden])") ? target : null;
    }
    render();
  }

  for (const event of ["input", "change"]) form.addEventListener(event, storeValues);
  form.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("popstate", restoreValues);
  form.autocomplete = "off";
  form.hidden = false;
  restoreValues();
}
