// Keeps the editor's unsaved text in this tab, so that it outlasts a reload or signing in again.

(() => {
  const KEY = "notifykit-template-draft";
  const form = document.getElementById("editor");
  const preview = document.getElementById("preview");
  const editor = `${form.dataset.user} ${location.pathname}${location.search}`;
  const fields = () => [...form.querySelectorAll(".field [name]"), form.elements.revision];
  const stateOf = (field) => (field.type === "checkbox" ? "checked" : "value");
  const values = () => Object.fromEntries(fields().map((field) => [field.name, field[stateOf(field)]]));
  const loaded = JSON.stringify(values());
  const isUnsaved = () => "unsaved" in form.dataset || JSON.stringify(values()) !== loaded;
  let leavingOnPurpose = false;
  let isPreviewing = false;
  let nextPreview = null;

  // Storage may be full or turned off. The warning on leaving is then all that protects the text.
  function withStorage(use) {
    try {
      return use(sessionStorage);
    } catch {
      return undefined;
    }
  }

  const forget = () => withStorage((storage) => storage.removeItem(KEY));

  function keep() {
    const draft = JSON.stringify({ editor, values: values() });
    return withStorage((storage) => (storage.setItem(KEY, draft), true));
  }

  // A page has fields for the saved languages and an empty set for one more, but a draft may have added several.
  function addLanguages(drafted) {
    for (let count = form.querySelectorAll(".language").length; `language-${count + 1}-locale` in drafted; count++) {
      const empty = [...form.querySelectorAll(".language")].at(-1);
      empty.insertAdjacentHTML("afterend", empty.outerHTML.replaceAll(`language-${count}-`, `language-${count + 1}-`));
    }
  }

  function showTickedChannels() {
    for (const box of form.querySelectorAll("[data-uses]")) {
      for (const parts of form.querySelectorAll(`[data-parts="${box.dataset.uses}"]`)) parts.hidden = !box.checked;
    }
  }

  // Each preview's problems replace the last one's, and those of a refused save. No preview checks the name.
  function showProblemsBesideFields() {
    for (const field of fields().filter((field) => field.name !== "name")) {
      field.removeAttribute("aria-invalid");
      if (field.nextElementSibling?.matches(".errorlist")) field.nextElementSibling.remove();
    }
    for (const problem of preview.querySelectorAll("[data-beside]")) {
      const field = form.elements[problem.dataset.beside];
      if (field.hasAttribute("aria-invalid")) continue;
      field.setAttribute("aria-invalid", "true");
      field.after(problem);
      problem.hidden = false;
    }
  }

  function scrollPreviewToFocus() {
    const channel = document.activeElement.closest("[data-parts]")?.dataset.parts;
    const shown = preview.querySelector(`[data-previews="${channel}"]`);
    if (shown) preview.scrollTop = shown.offsetTop + shown.offsetHeight - preview.clientHeight;
  }

  function restore() {
    const draft = withStorage((storage) => JSON.parse(storage.getItem(KEY)));
    if (draft?.editor !== editor) return;
    addLanguages(draft.values);
    const differs = (field) => field.type !== "hidden" && field[stateOf(field)] !== draft.values[field.name];
    if (!fields().some(differs)) return;
    // The revision too, so that saving an old draft cannot overwrite what was saved since.
    for (const field of fields()) field[stateOf(field)] = draft.values[field.name] ?? field[stateOf(field)];
    showTickedChannels();
    for (const language of form.querySelectorAll(".language")) {
      language.open = [...language.querySelectorAll("[name]")].some((field) => field.value !== field.defaultValue);
      const locale = language.querySelector("[name$='-locale']").value;
      if (locale) language.querySelector("summary").textContent = `Language: ${locale}`;
    }
    document.getElementById("restored").hidden = false;
    addEventListener("load", () => form.dispatchEvent(new Event("input")));
  }

  if (location.hash === "#saved") {
    forget();
    history.replaceState(null, "", location.pathname);
  } else if ("unsaved" in form.dataset) {
    keep();
  } else {
    restore();
  }

  form.addEventListener("input", () => (isUnsaved() ? keep() : forget()));
  form.addEventListener("change", showTickedChannels);
  preview.addEventListener("htmx:afterSwap", showProblemsBesideFields);
  preview.addEventListener("htmx:afterSwap", scrollPreviewToFocus);
  form.addEventListener("focusin", scrollPreviewToFocus);
  form.addEventListener("submit", () => (leavingOnPurpose = true));

  // The server keeps only the preview that it made last, and it finishes a request that the browser has dropped. So
  // previews are asked for one at a time, and not while saving, or a late one would blank the frame of a newer one.
  form.addEventListener("htmx:confirm", (event) => {
    if (isPreviewing || "sending" in form.dataset) event.preventDefault();
    if (isPreviewing) nextPreview = event.detail.issueRequest;
  });
  form.addEventListener("htmx:beforeSend", ({ detail }) => {
    isPreviewing = true;
    detail.xhr.addEventListener("loadend", () => {
      const ask = nextPreview;
      [isPreviewing, nextPreview] = [false, null];
      if (!("sending" in form.dataset)) ask?.(true);
    });
  });
  preview.addEventListener("htmx:beforeSwap", (event) => nextPreview && event.preventDefault());

  // The preview shows the language that is being typed in.
  form.addEventListener("htmx:configRequest", ({ detail }) => {
    const typedIn = detail.triggeringEvent.target;
    const language = typedIn.closest(".language");
    if (language) detail.parameters.preview_locale = language.querySelector("[name$='-locale']").value;
    else if (typedIn.closest("[data-parts]") && typedIn.name !== "layout") detail.parameters.preview_locale = "";
  });

  // The preview's request is the first to learn that the session has ended, and its reply would reload the page.
  form.addEventListener("htmx:beforeOnLoad", (event) => {
    const { xhr } = event.detail;
    // Signing in again in another tab makes this page's CSRF token stale, which is a 403. So is a suspension.
    const hasStaleToken = xhr.status === 403 && !("suspended" in form.dataset);
    const signedOut = xhr.getResponseHeader("HX-Refresh") === "true" || hasStaleToken;
    document.getElementById("signed-out").hidden = !signedOut;
    if (signedOut) event.preventDefault();
  });

  document.getElementById("sign-in").addEventListener("click", () => (leavingOnPurpose = keep()));
  for (const link of document.querySelectorAll("[data-discards]")) {
    link.addEventListener("click", () => {
      forget();
      leavingOnPurpose = true;
    });
  }

  addEventListener("beforeunload", (event) => {
    if (isUnsaved() && !leavingOnPurpose) event.preventDefault();
    leavingOnPurpose = false;
  });
})();
