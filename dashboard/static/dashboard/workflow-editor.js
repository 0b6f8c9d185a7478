// The server draws the workflow editor. This keeps its open steps open, and protects what has not been saved.

(() => {
  const form = document.getElementById("editor");
  const signedOut = document.getElementById("signed-out");
  let isUnsaved = "unsaved" in form.dataset;
  let leavingOnPurpose = false;

  form.addEventListener("input", () => (isUnsaved = true));

  form.addEventListener("htmx:configRequest", ({ detail }) => {
    for (const part of form.querySelectorAll("details[id][open]")) detail.formData.append("open", part.id);
    if (detail.elt === form) detail.formData.delete("do"); // htmx adds a button that only has the focus.
    else if (detail.elt.value !== "reload") isUnsaved = true;
  });

  // The menus' values follow a renamed step on the server. Their words follow it here.
  form.addEventListener("change", ({ target }) => {
    if (!/^step-\d+-id$/.test(target.name)) return;
    const knownAs = form.elements[target.name.replace(/id$/, "known-as")].value;
    for (const option of form.querySelectorAll("[name$='-when'] option, [name$='-step'] option")) {
      if (option.value === knownAs || option.value.startsWith(`steps.${knownAs}.`)) {
        option.text = option.text.replace(/“.*”/, () => `“${target.value.trim()}”`);
      }
    }
  });

  // The reply to a request with no session would reload the page. A stale CSRF token is a 403.
  form.addEventListener("htmx:beforeOnLoad", (event) => {
    const { xhr } = event.detail;
    signedOut.hidden = xhr.getResponseHeader("HX-Refresh") !== "true" && xhr.status !== 403;
    document.getElementById("unreachable").hidden = !signedOut.hidden || xhr.status < 400;
    if (!signedOut.hidden) event.preventDefault();
  });
  form.addEventListener("htmx:sendError", () => (document.getElementById("unreachable").hidden = false));

  // Signing in again changes the CSRF token, so this page takes the new one when the reader comes back to it.
  addEventListener("focus", async () => {
    if (signedOut.hidden) return;
    const reply = await fetch(signedOut.querySelector("a").href, { redirect: "manual" });
    if (!reply.ok) return;
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    form.elements.csrfmiddlewaretoken.value = page.querySelector("[name=csrfmiddlewaretoken]").value;
    signedOut.hidden = true;
  });

  form.addEventListener("submit", (event) => {
    if (!signedOut.hidden) event.preventDefault();
    leavingOnPurpose = signedOut.hidden;
  });

  addEventListener("beforeunload", (event) => {
    if (isUnsaved && !leavingOnPurpose) event.preventDefault();
    leavingOnPurpose = false;
  });
})();
