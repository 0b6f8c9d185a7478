// <notifykit-feed token="…">: a bell with a count, a list and preferences. See NotifyKit's docs/widget.md.
(() => {
  "use strict";
  if (customElements.get("notifykit-feed")) return;

  // A module has no currentScript, and import.meta would not parse in a classic script.
  const source = document.currentScript?.src || new Error().stack.match(/https?:\/\/\S+?\/widget\.js/)[0];
  const API = new URL("api/v1/me/", source);
  const SECOND = 1000, PAGE = 20, MAX_PAGE = 100, MAX_STREAMS = 4, MAX_REFUSALS = 3;
  const TIMEOUT = 15 * SECOND, SILENCE = 60 * SECOND, POLL = 15 * SECOND, RELOAD_GAP = 1.5 * SECOND;

  const LANGUAGES = ["en", "de", "fr", "es", "pt", "pl"];
  const WORDS = {
    title: "Notifications|Benachrichtigungen|Notifications|Notificaciones|Notificações|Powiadomienia",
    count: "# unread|# ungelesen|non lues : #|# sin leer|não lidas: #|nieprzeczytane: #",
    unread: "Unread|Ungelesen|Non lue|Sin leer|Não lida|Nieprzeczytane",
    markRead: "Mark as read|Als gelesen markieren|Marquer comme lue|Marcar como leída|Marcar como lida|Oznacz jako przeczytane",
    markUnread: "Mark as unread|Als ungelesen markieren|Marquer comme non lue|Marcar como no leída|Marcar como não lida|Oznacz jako nieprzeczytane",
    readAll: "Mark all as read|Alle als gelesen markieren|Tout marquer comme lu|Marcar todas como leídas|Marcar todas como lidas|Oznacz wszystkie jako przeczytane",
    archive: "Archive|Archivieren|Archiver|Archivar|Arquivar|Archiwizuj",
    more: "Show older|Ältere anzeigen|Afficher plus|Mostrar más|Mostrar mais|Pokaż starsze",
    close: "Close|Schließen|Fermer|Cerrar|Fechar|Zamknij",
    back: "Back|Zurück|Retour|Volver|Voltar|Wróć",
    loading: "Loading…|Wird geladen…|Chargement…|Cargando…|Carregando…|Wczytywanie…",
    empty: "No notifications|Keine Benachrichtigungen|Aucune notification|No hay notificaciones|Sem notificações|Brak powiadomień",
    offline: "You are offline.|Sie sind offline.|Vous êtes hors ligne.|Sin conexión.|Sem conexão.|Brak połączenia.",
    notLoaded: "Could not load.|Laden fehlgeschlagen.|Échec du chargement.|No se pudo cargar.|Não foi possível carregar.|Nie udało się wczytać.",
    notSaved: "Could not save.|Speichern fehlgeschlagen.|Échec de l’enregistrement.|No se pudo guardar.|Não foi possível salvar.|Nie udało się zapisać.",
    expired: "Your session has ended.|Ihre Sitzung ist abgelaufen.|Votre session a expiré.|Tu sesión ha caducado.|A sua sessão expirou.|Sesja wygasła.",
    signedOut: "You are not signed in.|Sie sind nicht angemeldet.|Aucune session ouverte.|No has iniciado sesión.|Sessão não iniciada.|Nie zalogowano.",
    retry: "Try again|Erneut versuchen|Réessayer|Reintentar|Tentar de novo|Spróbuj ponownie",
    preferences: "Preferences|Einstellungen|Préférences|Preferencias|Preferências|Ustawienia",
    noChannels: "Nothing to choose yet|Noch nichts auszuwählen|Rien à choisir pour le moment|Aún no hay nada que elegir|Ainda não há nada para escolher|Nie ma jeszcze nic do wyboru",
    channels: "All optional messages|Alle optionalen Nachrichten|Tous les messages facultatifs|Todos los mensajes opcionales|Todas as mensagens opcionais|Wszystkie opcjonalne wiadomości",
    marketing: "All marketing|Sämtliche Werbung|Tous les messages publicitaires|Toda la publicidad|Todas as mensagens de marketing|Wszystkie wiadomości marketingowe",
    required: "Always sent|Wird immer gesendet|Toujours envoyé|Se envía siempre|Sempre enviado|Zawsze wysyłane",
    quiet: "Quiet hours|Ruhezeit|Plage de silence|Horario de silencio|Horário de silêncio|Godziny ciszy",
    from: "Start|Beginn|Début|Inicio|Início|Początek",
    to: "End|Ende|Fin|Fin|Fim|Koniec",
    sameTimes: "Give two different times.|Geben Sie zwei verschiedene Uhrzeiten an.|Indiquez deux heures différentes.|Indica dos horas distintas.|Indique dois horários diferentes.|Podaj dwie różne godziny.",
    save: "Save|Speichern|Enregistrer|Guardar|Salvar|Zapisz",
    saved: "Saved|Gespeichert|Enregistré|Guardado|Salvo|Zapisano",
    remove: "Remove|Entfernen|Supprimer|Quitar|Remover|Usuń",
  };

  const ICONS = {
    bell: "M6 10a6 6 0 0 1 12 0v4l2 3H4l2-3zM10 20.5h4",
    markRead: "M5 13l4 4L19 7",
    markUnread: "M8 12a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    readAll: "M2 13l4 4L16 7M12 17L22 7",
    archive: "M4 5h16v4H4zM6 9v10h12V9M10 13h4",
    preferences: "M4 8h9m4 0h3M4 16h3m4 0h9M13 8a2 2 0 1 0 4 0a2 2 0 1 0-4 0M7 16a2 2 0 1 0 4 0a2 2 0 1 0-4 0",
    close: "M6 6l12 12M18 6L6 18",
    back: "M14 6l-6 6l6 6",
  };

  // A strict Content-Security-Policy allows a constructed sheet. Sizes are in px, since the host decides what a rem is.
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(`
    :host { display: inline-block; vertical-align: middle; }
    :host([hidden]), [hidden] { display: none !important; }
    * { box-sizing: border-box; margin: 0; }
    .root {
      all: initial; display: flex; position: relative; color: inherit; visibility: inherit;
      font: 14px/1.4 var(--notifykit-font, system-ui, sans-serif);
      color-scheme: var(--notifykit-color-scheme, light dark);
      --accent: var(--notifykit-accent, light-dark(#4f46e5, #a5b4fc));
      --background: var(--notifykit-background, light-dark(#fff, #1b1d24));
      --text: var(--notifykit-text, light-dark(#1b1d24, #eef0f4));
      --muted: var(--notifykit-muted, light-dark(#596070, #a9b0bf));
      --line: 1px solid var(--notifykit-border, light-dark(#e4e6ec, #343844));
      --tint: color-mix(in srgb, var(--accent) 7%, var(--background));
    }
    :focus-visible { outline: 2px solid var(--accent); outline-offset: -2px; }
    button, input { font: inherit; color: inherit; background: none; border: 0; border-radius: 8px; }
    button { display: inline-grid; place-items: center; flex: none; min-width: 34px; min-height: 34px; padding: 0; cursor: pointer; }
    button:hover { background: #8882; }
    button[aria-disabled=true] { opacity: .4; pointer-events: none; }
    svg { width: 18px; height: 18px; fill: none; stroke: currentColor; stroke-width: 1.8; stroke-linecap: round; stroke-linejoin: round; }
    [part=bell] { width: 44px; height: 44px; border-radius: 50%; outline-color: currentColor; }
    [part=bell] svg { width: 24px; height: 24px; }
    [part=count] {
      position: absolute; top: 2px; right: 0; min-width: 18px; padding: 0 5px; border-radius: 9px;
      font-size: 11px; font-weight: 600; line-height: 18px;
      background: var(--notifykit-count-background, #d92d20); color: var(--notifykit-count-text, #fff);
    }
    [part=panel] {
      --width: min(var(--notifykit-width, 400px), 100% - 16px);
      width: var(--width); max-height: min(var(--notifykit-height, 600px), var(--room));
      inset: var(--top) auto var(--bottom) clamp(8px, var(--x) - var(--width) * var(--side), 100% - var(--width) - 8px);
      flex-direction: column; padding: 0; outline: 0; overflow: hidden; overflow-wrap: anywhere;
      background: var(--background); color: var(--text);
      border: var(--line); border-radius: var(--notifykit-radius, 14px); box-shadow: 0 16px 40px #0003, 0 2px 6px #0001;
    }
    :popover-open { display: flex; }
    header { display: flex; align-items: center; gap: 2px; padding: 10px; border-bottom: var(--line); }
    h2 { flex: 1; padding: 0 6px; font-size: 16px; font-weight: 600; }
    header button, li button, time, .muted { color: var(--muted); }
    .scroll { position: relative; overflow: auto; overscroll-behavior: contain; }
    .text { padding: 0 12px; color: var(--accent); font-weight: 600; }
    .scroll > .text { width: 100%; min-height: 44px; border-top: var(--line); border-radius: 0; }
    [part=notice] { display: flex; align-items: center; justify-content: space-between; min-height: 44px; padding: 4px 16px; background: light-dark(#fef3d6, #40320f); }
    [part=empty] { display: grid; place-items: center; gap: 12px; padding: 48px 16px; }
    [part=empty] svg { width: 56px; height: 56px; padding: 14px; border-radius: 50%; background: var(--tint); color: var(--accent); }
    ul { padding: 0; list-style: none; }
    li { position: relative; display: flex; align-items: start; padding: 12px 10px 12px 30px; }
    li + li, fieldset + fieldset { border-top: var(--line); }
    li > div { flex: 1; min-width: 0; display: grid; gap: 2px; }
    li button { position: relative; margin-top: -6px; }
    a { color: inherit; text-decoration: none; }
    a:hover { text-decoration: underline; }
    a:focus-visible { outline-offset: 1px; }
    a::after { content: ""; position: absolute; inset: 0; }
    [part~=unread] { background: var(--tint); }
    [part~=unread] [part=title], legend { font-weight: 600; }
    [part~=unread]::before { content: ""; position: absolute; top: 18px; left: 13px; border: 4px solid var(--accent); border-radius: 50%; }
    [part=body] { white-space: pre-line; }
    time { font-size: 12px; }
    fieldset { min-width: 0; padding: 14px 16px; border: 0; }
    legend { float: left; width: 100%; padding: 0; }
    .row { clear: both; display: flex; flex-wrap: wrap; align-items: end; gap: 6px; padding-top: 8px; }
    .chip { display: flex; align-items: center; gap: 6px; padding: 5px 10px; border: var(--line); border-radius: 16px; font-size: 13px; cursor: pointer; }
    .chip:has(:checked) { background: var(--tint); }
    .chip:has(:disabled) { opacity: .5; cursor: default; }
    .chip input { accent-color: var(--accent); outline-offset: 1px; }
    [type=time] { display: block; height: 34px; padding: 0 6px; border: var(--line); }
    .spoken { position: absolute; width: 1px; height: 1px; overflow: hidden; clip-path: inset(50%); }
    @media (pointer: coarse) { button, .chip { min-width: 40px; min-height: 40px; } [type=time] { font-size: 16px; } }
  `);

  /** Make an element. Children that are strings become text, never HTML. */
  function h(tag, attributes = {}, ...children) {
    const element = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else element.setAttribute(name, value);
    }
    element.append(...children.filter(Boolean));
    return element;
  }

  function icon(name) {
    const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
    svg.setAttribute("viewBox", "0 0 24 24");
    svg.ariaHidden = true;
    path.setAttribute("d", ICONS[name]);
    svg.append(path);
    return svg;
  }

  /** Leave equal text alone, or a screen reader would say it again. */
  function setText(element, text = "") {
    if (element.textContent !== text) element.textContent = text;
  }

  /** Return an http(s) URL or a path on the host page's site as an absolute URL, and nothing for anything else. */
  function safeLink(text) {
    if (!/^(https?:\/)?\//i.test(text) || !URL.canParse(text, location)) return;
    const url = new URL(text, location);
    if (text[0] !== "/" || url.origin === location.origin) return url.href;
  }

  function ago(time, language) {
    const format = new Intl.RelativeTimeFormat(language, { numeric: "auto" });
    const minutes = (Date.now() - new Date(time)) / 60 / SECOND;
    const units = { year: 525600, month: 43200, week: 10080, day: 1440, hour: 60, minute: 1 };
    const unit = Object.keys(units).find((name) => minutes >= units[name]);
    return unit ? format.format(-Math.floor(minutes / units[unit]), unit) : format.format(0, "second");
  }

  const sleep = (time) => new Promise((resolve) => setTimeout(resolve, time));
  const backOff = (failures) => Math.min(2 ** failures, 30) * SECOND * (0.5 + Math.random() / 2);

  /** Run `stream` and return true, unless other windows hold too many of the browser's six connections to the server. */
  async function withStreamSlot(stream) {
    const run = () => stream().then(() => true);
    if (!navigator.locks) return run();
    for (let slot = 0; slot < MAX_STREAMS; slot++) {
      if (await navigator.locks.request(`notifykit-${slot}`, { ifAvailable: true }, (lock) => lock && run())) return true;
    }
  }

  /** All that is known of one person. Another person gets another Feed, so a late reply cannot reach the wrong one. */
  class Feed extends EventTarget {
    items; unread; cursor; preferences;
    problem; // Why the list may be out of date: a key of WORDS.
    isWatched = false;
    hasTokenWorked = false;
    #token; #connection; #version; #isStale; #isReloading;
    #queue = Promise.resolve();
    #countsSeen = 0;
    #unreadAtLoad = 0;
    #notBefore = 0;

    constructor(token) {
      super();
      this.#token = token;
    }

    /** Take a token and return true, if it is the same person's: theirs all begin alike, up to a dot. */
    renew(token) {
      const prefix = this.#token.match(/^\w+\./)?.[0];
      if (!prefix || !token.startsWith(prefix)) return false;
      this.#token = token;
      this.hasTokenWorked = false;
      if (this.problem === "expired") this.problem = null;
      return true;
    }

    #emit(name = "change") {
      this.dispatchEvent(new Event(name));
    }

    async #fetch(path, { headers, ...options }) {
      const token = this.#token;
      const response = await fetch(API + path, { ...options, headers: { ...headers, Authorization: `Bearer ${token}` } });
      if (token === this.#token) this.hasTokenWorked ||= response.ok;
      else if (response.status === 401) return this.#fetch(path, { headers, ...options }); // It was renewed meanwhile.
      if (response.ok) return response;
      this.#notBefore = Date.now() + (response.headers.get("Retry-After") * SECOND || 0);
      if (response.status === 401 && this.problem !== "expired") {
        this.problem = "expired";
        this.disconnect();
        this.#emit("expired");
      }
      throw response;
    }

    async #call(method, path, body, headers) {
      const countsSeen = this.#countsSeen;
      const response = await this.#fetch(path, {
        method,
        body: JSON.stringify(body),
        headers: { ...headers, ...(body && { "Content-Type": "application/json" }) },
        keepalive: method !== "GET", // A change outlives the page.
        signal: AbortSignal.timeout(TIMEOUT),
      });
      const { data } = await response.json();
      // A count that came meanwhile may be newer. If it is older, the stream will send another.
      if ("unread" in data && countsSeen === this.#countsSeen) this.#setUnread(data.unread);
      return data;
    }

    #setUnread(unread) {
      this.unread = unread;
      this.#countsSeen++;
    }

    /** Run tasks one at a time, so that an old list never undoes a change. */
    #inTurn(task) {
      const result = this.#queue.then(task).finally(() => this.#emit());
      this.#queue = result.catch(() => {});
      return result;
    }

    #page(limit, cursor) {
      return this.#call("GET", `feed?${new URLSearchParams({ limit, ...(cursor && { cursor }) })}`);
    }

    /** Read again all that is shown, with room for what has arrived. */
    #load() {
      return this.#inTurn(async () => {
        const arrived = Math.min(PAGE, Math.max(0, this.unread - this.#unreadAtLoad));
        const wanted = Math.max(PAGE, this.isWatched && this.items ? this.items.length + arrived : 0);
        const items = [];
        let page;
        this.#isStale = false;
        try {
          do {
            page = await this.#page(Math.min(MAX_PAGE, wanted - items.length), page?.pagination.nextCursor);
            items.push(...page.data);
          } while (page.pagination.nextCursor && items.length < wanted);
          Object.assign(this, { items, cursor: page.pagination.nextCursor, problem: null });
          this.#unreadAtLoad = page.unread;
        } catch {
          this.#isStale = true;
          if (this.problem !== "expired") this.problem = navigator.onLine ? "notLoaded" : "offline";
        }
      });
    }

    /** Keep an open list current. The gap makes a burst of items cost at most 40 requests a minute. */
    async refresh() {
      if (this.#isReloading) return;
      this.#isReloading = true;
      for (let failures = 0; this.#isStale && this.isWatched && this.#connection; ) {
        await this.#load();
        await (this.problem ? this.#pause(backOff(++failures)) : sleep(RELOAD_GAP * Math.ceil(this.items.length / MAX_PAGE || 1)));
      }
      this.#isReloading = false;
    }

    #pause(time) {
      return sleep(Math.max(time, this.#notBefore - Date.now()));
    }

    async connect() {
      this.disconnect();
      if (this.problem === "expired") return;
      const { signal } = (this.#connection = new AbortController());
      for (let failures = 0; !signal.aborted; failures++) {
        await this.#load();
        const started = Date.now();
        const hadSlot = this.problem || (await withStreamSlot(() => this.#listen(signal)).catch(() => true));
        if (Date.now() - started > TIMEOUT) failures = 0;
        await this.#pause(hadSlot ? backOff(failures) : POLL);
      }
    }

    disconnect() {
      this.#connection?.abort();
      this.#connection = null;
    }

    /** Read server-sent events until the stream ends or falls silent. EventSource cannot send the token as a header. */
    async #listen(signal) {
      const silence = new AbortController();
      const watch = () => setTimeout(() => silence.abort(), SILENCE);
      let timer = watch(), unfinished = "";
      try {
        const response = await this.#fetch("stream", { signal: AbortSignal.any([signal, silence.signal]) });
        const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
        for (let chunk; !(chunk = await reader.read()).done; ) {
          clearTimeout(timer);
          timer = watch();
          const lines = (unfinished + chunk.value).split("\n");
          unfinished = lines.pop();
          for (const line of lines) if (line.startsWith("data:")) this.#hear(JSON.parse(line.slice(5)));
        }
      } finally {
        clearTimeout(timer);
        silence.abort();
      }
    }

    #hear({ unread, version }) {
      if (unread === undefined) return;
      this.#setUnread(unread);
      this.#isStale ||= version !== this.#version;
      this.#version = version;
      this.#emit();
      this.refresh();
    }

    loadMore() {
      return this.#inTurn(async () => {
        if (!this.cursor) return;
        const page = await this.#page(PAGE, this.cursor);
        this.items.push(...page.data);
        this.cursor = page.pagination.nextCursor;
      });
    }

    /** Do "read", "unread" or "archive". A page that is being left cannot wait its turn, and passes `atOnce`. */
    mark(id, action, atOnce) {
      const send = () => this.#call("POST", `feed/${id}/${action}`);
      const sent = atOnce && send();
      return this.#inTurn(async () => {
        await (sent || send());
        if (action === "archive") this.items = this.items.filter((item) => item.id !== id);
        for (const item of this.items) if (item.id === id) item.read = action === "read";
      });
    }

    /** Mark as read the newest item that is shown and all before it, but none that the person has yet to see. */
    readAll() {
      const upTo = this.items[0].id;
      return this.#inTurn(() => this.#call("POST", "feed/read-all", { upTo })).then(() => this.#load());
    }

    /** Save a change, if one is given, and read the preferences. */
    syncPreferences(languages, change) {
      return this.#inTurn(async () => {
        this.preferences = await this.#call(change ? "PATCH" : "GET", "preferences", change, { "Accept-Language": languages });
      });
    }
  }

  /** Return the preferences form, whose `show` method sets it to what is saved. `save` gets only what was changed. */
  function preferencesForm({ topics, channels, timeZone }, words, save) {
    const boxes = [];
    const group = (name, note, ...row) =>
      h("fieldset", {}, h("legend", {}, name), note && h("p", { class: "muted" }, note), h("div", { class: "row" }, ...row));
    const chips = (path, byDefault = true) =>
      channels.map(({ key, name }) => {
        const onchange = () => save([...path, key].reduceRight((value, step) => ({ [step]: value }), box.checked));
        const box = h("input", { type: "checkbox", onchange });
        boxes.push((saved) => {
          box.disabled = path[0] !== "channels" && saved.channels[key] === false;
          box.checked = !box.disabled && ([...path, key].reduce((value, step) => value?.[step], saved) ?? byDefault);
        });
        return h("label", { class: "chip", part: "choice" }, box, name);
      });

    let hours;
    const [from, to] = [0, 1].map(() => h("input", { type: "time", required: "", oninput: () => to.setCustomValidity("") }));
    const submit = h("button", { class: "text" }, words.save);
    const remove = h("button", { class: "text", type: "button", onclick: () => save({ quietHours: null }) }, words.remove);
    const onsubmit = (event) => {
      event.preventDefault();
      if (from.value === to.value) to.setCustomValidity(words.sameTimes);
      const isChanged = from.value !== hours?.from || to.value !== hours?.to;
      if (form.reportValidity() && isChanged) save({ quietHours: { from: from.value, to: to.value } });
    };
    const held = channels.filter((channel) => channel.quietHours).map((channel) => channel.name).join(", ");

    const form = h("form", { part: "preferences", onsubmit },
      group(words.channels, "", ...chips(["channels"])),
      ...topics.map(({ key, name, description, required, default: usual }) =>
        group(name, description, ...(required ? [words.required] : chips(["topics", key], usual === "on")))),
      group(words.marketing, "", ...chips(["marketing"])),
      held && group(words.quiet, `${held} (${timeZone})`, h("label", {}, words.from, from), h("label", {}, words.to, to), submit, remove),
    );
    form.show = (saved) => {
      for (const show of boxes) show(saved);
      if (JSON.stringify(hours) === JSON.stringify(saved.quietHours)) return; // Keep what is being typed.
      hours = saved.quietHours;
      from.value = hours?.from ?? "";
      to.value = hours?.to ?? "";
      if (!hours && remove.matches(":focus")) submit.focus();
      remove.hidden = !hours;
    };
    return form;
  }

  class NotifyKitFeed extends HTMLElement {
    static observedAttributes = ["token", "lang"];
    #feed; #getToken; #hadToken; #attached; #ui; #words; #languages; #language; #form; #inPreferences;
    #failure; #announced; #announcing; #question; #isRenewing;
    #rows = new Map();
    #saving = 0;
    #refusals = 0;

    constructor() {
      super();
      this.attachShadow({ mode: "open" }).adoptedStyleSheets = [sheet];
    }

    get token() {
      return this.getAttribute("token");
    }

    set token(token) {
      if (token) this.setAttribute("token", token);
      else if (this.hasAttribute("token")) this.removeAttribute("token");
      else if (this.#attached) this.#start(); // Signing out also drops an answer that getToken still owes.
    }

    get getToken() {
      return this.#getToken;
    }

    set getToken(getToken) {
      if (!this.#getToken) this.#isRenewing = false;
      this.#getToken = getToken;
      if (this.#attached && (!this.#hadToken || this.#feed?.problem === "expired")) this.#askForToken();
    }

    connectedCallback() {
      // What the page set before this script loaded hides the accessors.
      for (const name of ["token", "getToken"].filter((name) => Object.hasOwn(this, name))) {
        const value = this[name];
        delete this[name];
        this[name] = value;
      }
      const { signal } = (this.#attached = new AbortController());
      for (const name of ["visibilitychange", "online", "offline"]) addEventListener(name, () => this.#resume(), { signal });
      for (const name of ["resize", "scroll"]) addEventListener(name, () => this.#isOpen && this.#place(), { signal, capture: true });
      const clock = setInterval(() => this.#render(), 30 * SECOND);
      const observer = new MutationObserver(() => this.#build());
      observer.observe(document.documentElement, { attributeFilter: ["lang"] });
      signal.onabort = () => {
        clearInterval(clock);
        observer.disconnect();
      };
      this.#build();
      this.#start();
      if (!this.#hadToken) this.#askForToken();
    }

    disconnectedCallback() {
      this.#attached?.abort();
      this.#feed?.disconnect();
      this.#attached = this.#feed = this.#ui = this.#question = null;
    }

    attributeChangedCallback(name, before, now) {
      if (!this.#attached || before === now) return;
      if (name === "token") this.#start();
      else this.#build();
    }

    get #isOpen() {
      return this.#ui.panel.matches(":popover-open");
    }

    #tell(name, detail) {
      return this.dispatchEvent(new CustomEvent(`notifykit-${name}`, { detail, bubbles: true, composed: true, cancelable: true }));
    }

    /** Go on with a renewed token. With anyone else's, or none, start again from nothing. */
    #start() {
      const token = this.token?.trim();
      this.#question = this.#isRenewing = null;
      if (token && this.#feed?.renew(token)) {
        this.#render();
        return this.#resume();
      }
      this.#feed?.disconnect();
      const feed = (this.#feed = token ? new Feed(token) : null);
      this.#hadToken ||= !!token;
      this.#failure = this.#announced = null;
      clearTimeout(this.#announcing);
      setText(this.#ui.status);
      this.#render();
      if (!feed) return;
      feed.addEventListener("change", () => feed === this.#feed && this.#render());
      feed.addEventListener("expired", async () => {
        if (feed.hasTokenWorked) this.#refusals = 0;
        if (this.#refusals >= MAX_REFUSALS) return; // The page keeps giving tokens that do not work.
        if (this.#refusals++) await sleep(backOff(this.#refusals));
        if (feed === this.#feed && feed.problem === "expired") this.#askForToken();
      });
      this.#resume();
    }

    /** Ask the page once. The session is shown as ended only after the page has had time to answer. */
    async #askForToken() {
      if (this.#isRenewing || !(this.#feed || this.#getToken)) return;
      const question = (this.#question = Symbol());
      const isUnanswered = () => question === this.#question;
      const getToken = async () => {
        const token = await this.#getToken();
        if (isUnanswered()) this.token = token;
      };
      this.#isRenewing = true;
      this.#render();
      if (this.#feed) this.#tell("token-expired");
      if (!isUnanswered()) return;
      await (this.#getToken ? Promise.race([getToken().catch(console.warn), sleep(TIMEOUT)]) : sleep(2 * SECOND));
      if (!isUnanswered()) return;
      this.#isRenewing = false;
      this.#render();
    }

    /** Hold a stream only while the page is visible. Coming back, or Try again, also asks for a token if one is needed. */
    #resume() {
      const feed = this.#feed;
      if (document.hidden) return feed?.disconnect();
      if (feed ? feed.problem === "expired" : !this.#hadToken) return this.#askForToken();
      feed?.connect();
      if (this.#inPreferences) this.#syncPreferences();
    }

    /** Wait for what the person asked for, and show it if that fails. */
    async #attempt(action, failure = "notSaved") {
      const feed = this.#feed;
      this.#failure = null;
      const succeeded = await action.then(() => true, () => false);
      if (feed !== this.#feed) return;
      if (!succeeded) this.#failure = failure;
      this.#render();
      return succeeded;
    }

    async #syncPreferences(change) {
      if (!this.#feed) return;
      this.#saving++;
      setText(this.#ui.status);
      const request = this.#feed.syncPreferences(this.#languages, change).finally(() => this.#saving--);
      if ((await this.#attempt(request, change ? "notSaved" : "notLoaded")) && change) setText(this.#ui.status, this.#words.saved);
    }

    #button(name, onclick) {
      return this.#label(h("button", { onclick }), name);
    }

    #label(button, name) {
      if (button.title !== this.#words[name]) button.replaceChildren(icon(name));
      button.title = button.ariaLabel = this.#words[name];
      return button;
    }

    #build() {
      const wanted = [(this.closest("[lang]") ?? document.documentElement).lang, ...navigator.languages];
      this.#languages = wanted.filter((tag) => /^[\w-]+$/.test(tag)).join();
      const language = wanted.map((tag) => tag.toLowerCase().split(/[-_]/)[0]).find((tag) => LANGUAGES.includes(tag)) ?? "en";
      if (this.#ui && language === this.#language) return;
      this.#language = language;
      const column = LANGUAGES.indexOf(language);
      const words = (this.#words = Object.fromEntries(Object.entries(WORDS).map(([key, all]) => [key, all.split("|")[column]])));
      const ui = (this.#ui = {
        count: h("span", { part: "count" }),
        heading: h("h2", { id: "heading", part: "heading" }),
        back: this.#button("back", () => this.#showPreferences(false)),
        readAll: this.#button("readAll", () => ui.readAll.ariaDisabled === "false" && this.#attempt(this.#feed.readAll())),
        preferences: this.#button("preferences", () => this.#showPreferences(true)),
        problem: h("span", { role: "alert" }),
        retry: h("button", { class: "text", onclick: () => this.#retry() }, words.retry),
        state: h("p"),
        list: h("ul", { part: "list" }),
        more: h("button", { class: "text", onclick: () => this.#showMore() }, words.more),
        status: h("span", { class: "spoken", role: "status" }),
      });
      ui.bell = h("button", { part: "bell", popovertarget: "panel", "aria-haspopup": "dialog", "aria-expanded": false }, icon("bell"), ui.count);
      ui.notice = h("div", { part: "notice" }, ui.problem, ui.retry);
      ui.empty = h("div", { part: "empty", class: "muted" }, icon("bell"), ui.state);
      ui.scroll = h("div", { class: "scroll" }, ui.empty, ui.list, ui.more);
      const close = this.#button("close", () => ui.panel.hidePopover());
      ui.panel = h("div",
        {
          id: "panel", part: "panel", popover: "", role: "dialog", tabindex: -1, "aria-labelledby": "heading",
          onbeforetoggle: ({ newState }) => {
            if (newState === "open") this.#place();
            else if (ui.panel.contains(this.shadowRoot.activeElement)) ui.bell.focus();
          },
          ontoggle: () => ui === this.#ui && this.#toggled(),
          // Tabbing out closes it, or it would cover what has the focus.
          onfocusout: ({ relatedTarget }) => relatedTarget && !this.shadowRoot.contains(relatedTarget) && ui.panel.togglePopover(false),
        },
        h("header", { part: "header", role: "none" }, ui.back, ui.heading, ui.readAll, ui.preferences, close), ui.notice, ui.scroll,
      );
      this.#rows.clear();
      this.#form = this.#inPreferences = null;
      this.shadowRoot.replaceChildren(h("div", { class: "root", lang: language }, ui.bell, ui.panel, ui.status));
      this.#render();
    }

    /** Put the panel on the side of the bell that has more room, or over it if neither has enough. */
    #place() {
      const { top, bottom, left, right } = this.#ui.bell.getBoundingClientRect();
      const isBelow = innerHeight - bottom >= top, isLeft = left + right < innerWidth;
      const gap = (isBelow ? bottom : innerHeight - top) + 6;
      const offset = gap < 8 || innerHeight - gap < 280 ? 8 : gap;
      const values = {
        top: isBelow ? `${offset}px` : "auto",
        bottom: isBelow ? "auto" : `${offset}px`,
        room: `${innerHeight - offset - 8}px`,
        x: `${isLeft ? left : right}px`,
        side: isLeft ? 0 : 1,
      };
      for (const name in values) this.#ui.panel.style.setProperty(`--${name}`, values[name]);
    }

    #toggled() {
      this.#ui.bell.ariaExpanded = this.#isOpen;
      if (this.#isOpen) this.#ui.panel.focus();
      else this.#inPreferences = this.#failure = null;
      this.#render();
      this.#feed?.refresh();
    }

    #retry() {
      this.#failure = null;
      this.#resume();
    }

    #showPreferences(show) {
      this.#inPreferences = show;
      this.#failure = null;
      if (show) this.#syncPreferences();
      this.#render();
      this.#ui.scroll.scrollTop = 0;
      this.#ui[show ? "back" : "preferences"].focus();
    }

    async #showMore() {
      const shown = this.#rows.size;
      if (await this.#attempt(this.#feed.loadMore(), "notLoaded")) this.#ui.list.children[shown]?.querySelector("a, button").focus();
    }

    #render() {
      if (!this.#attached) return;
      const ui = this.#ui, words = this.#words, feed = this.#feed, inPreferences = this.#inPreferences;
      const focused = this.shadowRoot.activeElement;
      const position = [...ui.list.children].indexOf(focused?.closest("li"));
      const items = feed?.items ?? [];
      if (feed) feed.isWatched = this.#isOpen;

      this.#renderCount(feed?.unread);
      setText(ui.heading, inPreferences ? words.preferences : words.title);
      ui.back.hidden = !inPreferences;
      ui.readAll.hidden = ui.preferences.hidden = inPreferences || !feed;
      ui.readAll.ariaDisabled = !(feed?.unread && items.length);

      const withoutFeed = this.#question && "notLoaded"; // getToken failed to give a first token.
      const problem = !this.#isRenewing && (feed ? feed.problem : withoutFeed);
      const notice = [...new Set([this.#failure, problem])].filter(Boolean).map((key) => words[key]).join(" ");
      ui.notice.hidden = !notice;
      ui.retry.hidden = !problem && this.#failure !== "notLoaded";
      setText(ui.problem, notice);

      const isLoaded = inPreferences ? feed?.preferences : feed?.items;
      const hasContent = inPreferences ? feed?.preferences?.available.channels.length : items.length || feed?.cursor;
      ui.empty.hidden = isLoaded ? hasContent : notice;
      setText(ui.state, words[isLoaded ? (inPreferences ? "noChannels" : "empty") : feed || this.#isRenewing ? "loading" : "signedOut"]);
      ui.list.hidden = inPreferences || !items.length;
      ui.more.hidden = inPreferences || !feed?.cursor;
      this.#renderItems(items);
      this.#renderPreferences(inPreferences && hasContent && feed.preferences);

      // If what had the focus has gone, its neighbour gets it.
      if (focused && this.#isOpen && !focused.checkVisibility()) {
        (ui.list.children[Math.min(position, items.length - 1)]?.querySelector("a, button") ?? ui.panel).focus();
      }
    }

    #renderCount(unread) {
      const { bell, count } = this.#ui, { title, count: pattern } = this.#words;
      const label = `${title}, ${pattern.replace("#", unread)}`;
      count.hidden = !unread;
      setText(count, unread > 99 ? "99+" : `${unread || ""}`);
      bell.ariaLabel = unread ? label : title;
      if (unread === this.#announced) return;
      clearTimeout(this.#announcing); // A burst is announced once, and the first count not at all.
      if (this.#announced != null) this.#announcing = setTimeout(() => this.#ui && setText(this.#ui.status, label), SECOND);
      this.#announced = unread;
    }

    /** Change rows in place, which keeps the focus and the scroll position. */
    #renderItems(items) {
      const keyOf = ({ id, title, body, url }) => JSON.stringify([id, title, body, url]); // An erasure can change the text.
      const { list } = this.#ui, keys = new Set(items.map(keyOf));
      for (const [key, row] of this.#rows) {
        if (keys.has(key)) continue;
        row.remove();
        this.#rows.delete(key);
      }
      let next = list.firstChild;
      for (const item of items) {
        const row = this.#rows.get(keyOf(item)) ?? this.#row(item);
        this.#rows.set(keyOf(item), row);
        if (row === next) next = row.nextSibling;
        else list.insertBefore(row, next);
        row.show(item);
      }
    }

    #row(item) {
      const { id } = item, url = safeLink(item.url);
      const mark = (action, atOnce) => this.#attempt(this.#feed.mark(id, action, atOnce));
      const follow = (event) => {
        if (event.button > 1) return;
        if (!item.read) mark("read", true);
        if (event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
        this.#ui.panel.hidePopover();
        if (!this.#tell("navigate", { url, item: structuredClone(item) })) event.preventDefault();
      };
      const link = url && { href: url, onclick: follow, onauxclick: follow };
      const title = h(url ? "a" : "p", { id: `title-${id}`, part: "title", dir: "auto", ...link }, item.title || item.body);
      const body = item.title && item.body && h("p", { part: "body", class: "muted", dir: "auto" }, item.body);
      const unread = h("span", { class: "spoken" }, this.#words.unread);
      const time = h("time", { part: "time", datetime: item.createdAt, title: new Date(item.createdAt).toLocaleString() });
      const toggle = this.#button("markRead", () => mark(item.read ? "unread" : "read"));
      const archive = this.#button("archive", () => mark("archive"));
      for (const button of [toggle, archive]) button.setAttribute("aria-describedby", title.id);
      const row = h("li", {}, h("div", {}, unread, title, body, time), toggle, archive);
      row.show = (current) => {
        item = current;
        row.part = item.read ? "item" : "item unread";
        unread.hidden = item.read;
        this.#label(toggle, item.read ? "markUnread" : "markRead");
        setText(time, ago(item.createdAt, this.#language));
      };
      return row;
    }

    #renderPreferences(saved) {
      const available = saved ? JSON.stringify(saved.available) : undefined;
      if (available !== this.#form?.available) {
        this.#form?.remove();
        this.#form = null;
        if (!saved) return;
        this.#form = Object.assign(preferencesForm(saved.available, this.#words, (change) => this.#syncPreferences(change)), { available });
        this.#ui.scroll.append(this.#form);
        this.#form.show(saved);
      }
      if (!this.#saving) this.#form?.show(saved); // Otherwise a box that is being saved would flip back.
    }
  }

  customElements.define("notifykit-feed", NotifyKitFeed);
})();
