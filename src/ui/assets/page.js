// Every page works without this. It writes times in the reader's zone, keeps the elements that are
// marked `data-live` up to date, and sends an answer so that a failure loses nothing that was typed.

const PATIENCE_MS = 15_000;
const PAUSE_MS = 1000;
const LEAST_PAUSE_MS = 200;
const PAGE_OF_CALLS = 50;
const TROUBLES = {
  connection: "The connection is lost, so this page may be out of date. Trying again…",
  store: "The store cannot be reached, so this page may be out of date. Trying again…",
  session: "You are signed out. Open your sign-in link in another tab, and this page will go on.",
};

const byId = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** How far the server's clock is ahead of this device's. */
let skew = 0;
/** What each live element held when the server last sent it. */
const sentHtml = new Map();
/** Rises with each page that a form brings, so that an older reading is not shown over it. */
let generation = 0;

function timeLeft(ms) {
  const minutes = Math.floor(ms / 60_000);
  const hours = Math.floor(minutes / 60);
  if (ms <= 0) return "No time left";
  if (minutes < 2) return `${Math.ceil(ms / 1000)} s left`;
  if (hours < 2) return `${minutes} min left`;
  return hours < 48 ? `${hours} hours left` : `${Math.round(hours / 24)} days left`;
}

function localTime(date, style) {
  const now = new Date(Date.now() + skew);
  if (style === "left") return timeLeft(date - now);
  const clock = date.toLocaleTimeString([], { timeStyle: style === "exact" ? "medium" : "short" });
  if (date.toDateString() === now.toDateString())
    return style === "exact" ? clock : `today, ${clock}`;
  const year = date.getFullYear() === now.getFullYear() ? undefined : "numeric";
  return `${date.toLocaleDateString([], { day: "numeric", month: "short", year })}, ${clock}`;
}

function writeTimes(selector = "time") {
  for (const element of document.querySelectorAll(selector)) {
    const date = new Date(element.dateTime);
    const text = localTime(date, element.dataset.style);
    if (element.textContent !== text) element.textContent = text;
    element.title = date.toLocaleString([], { dateStyle: "full", timeStyle: "long" });
  }
}

function showTrouble(text) {
  if (byId("trouble").textContent !== text) byId("trouble").textContent = text;
}

function messageOf(problemPage) {
  const [title, advice] = problemPage.querySelectorAll("h1, #advice");
  return `${title.textContent}. ${advice.textContent}`;
}

/** Rejects with the name of a trouble. */
async function load(url, options = {}) {
  let response, text;
  try {
    response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS), ...options });
    text = await response.text();
  } catch {
    throw "connection";
  }
  const page = new DOMParser().parseFromString(text, "text/html");
  const problem = page.getElementById("main")?.dataset.problem;
  if (response.status === 401) throw "session";
  if (problem === "store") throw "store";
  // A proxy's own page of an error.
  if (!response.ok && !page.getElementById("main")) throw "connection";
  return { response, page, problem };
}

/** Replaces a live element's contents, and keeps the focus and what was unfolded. */
function replaceContents(element, fresh) {
  const focused = element.contains(document.activeElement) && document.activeElement.href;
  const unfolded = [...element.querySelectorAll("details[id][open]")].map((each) => each.id);
  for (const flag of ["data-busy", "data-closed", "data-live"]) {
    element.toggleAttribute(flag, fresh.hasAttribute(flag));
  }
  element.replaceChildren(...fresh.childNodes);
  for (const id of unfolded) byId(id)?.setAttribute("open", "");
  [...element.querySelectorAll("a")]
    .find((link) => link.href === focused)
    ?.focus({ preventScroll: true });
}

function update(page) {
  for (const element of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(element.id);
    if (!fresh || fresh.outerHTML === sentHtml.get(element.id)) continue;
    sentHtml.set(element.id, fresh.outerHTML);
    replaceContents(element, fresh);
  }
  const [shown, fresh] = [byId("main").dataset, page.getElementById("main").dataset];
  if (Number(fresh.open) > Number(shown.open)) {
    byId("announcement").textContent = `A new request has come. Waiting: ${fresh.open}.`;
  }
  Object.assign(shown, fresh);
  settle();
}

function noteWhatWasSent() {
  for (const element of document.querySelectorAll("[data-live]"))
    sentHtml.set(element.id, element.outerHTML);
}

function hasTyped() {
  return !byId("arguments") || byId("answer").elements.reason.value !== "";
}

/** Going back or reloading would lose an answer that is half made. */
function askBeforeLeaving(event) {
  const isDiscarding =
    byId("buttons")?.contains(document.activeElement) && document.activeElement.href;
  if (byId("answer") && !byId("buttons").disabled && hasTyped() && !isDiscarding)
    event.preventDefault();
}

/** Finishes what the server has sent. */
function settle() {
  const { now, open } = byId("main").dataset;
  if (now) skew = new Date(now) - Date.now();
  document.title = (open > 0 ? `(${open}) ` : "") + document.title.replace(/^\(\d+\) /, "");
  writeTimes();
  const form = byId("answer");
  if (!form) return;
  const isClosed = byId("status").hasAttribute("data-closed");
  form.hidden = isClosed && !hasTyped() && !byId("refusal");
  byId("buttons").disabled = isClosed;
  byId("too-late").hidden = !isClosed;
}

/** A hidden tab holds no connection, since a browser has only a few for each site. */
async function waitUntilVisible() {
  while (document.hidden) {
    await new Promise((resolve) =>
      document.addEventListener("visibilitychange", resolve, { once: true }),
    );
  }
}

let stopWaiting = new AbortController();

async function waitForChange() {
  if (document.querySelector("[data-busy]")) return sleep(PAUSE_MS / 2);
  stopWaiting = new AbortController();
  const { signal } = stopWaiting;
  const patience = setTimeout(() => stopWaiting.abort(), PATIENCE_MS);
  // If it fails, so does the reading that follows, which then says why.
  await load(`/changes?version=${byId("main").dataset.version}`, { signal }).catch(() => {});
  clearTimeout(patience);
}

async function follow() {
  let hasTrouble = false;
  for (;;) {
    await (hasTrouble ? sleep(PAUSE_MS) : Promise.all([waitForChange(), sleep(LEAST_PAUSE_MS)]));
    await waitUntilVisible();
    try {
      const before = generation;
      // A page with nothing live in it needs only the inbox's count.
      const hasLive = byId("main").querySelector("[data-live]");
      const { page, problem } = await load(hasLive ? location.href : "/");
      if (!problem && before === generation) update(page);
      if (problem || hasTrouble) showTrouble(problem ? messageOf(page) : "");
      hasTrouble = Boolean(problem);
    } catch (trouble) {
      showTrouble(TROUBLES[trouble] ?? TROUBLES.connection);
      hasTrouble = true;
    }
  }
}

async function reloadWhenStoreIsBack() {
  for (;;) {
    await sleep(PAUSE_MS);
    const trouble = await load("/changes").then(
      () => null,
      (name) => name,
    );
    if (trouble === null || trouble === "session")
      return location.replace(location.pathname + location.search);
  }
}

async function sendAnswer(event) {
  event.preventDefault();
  const form = event.target;
  if (form.ariaBusy) return;
  const body = new URLSearchParams(new FormData(form, event.submitter));
  form.ariaBusy = "true";
  try {
    const { response, page, problem } = await load(form.getAttribute("action"), {
      method: "POST",
      body,
    });
    if (problem) return showTrouble(messageOf(page));
    generation += 1;
    byId("main").replaceWith(page.getElementById("main"));
    byId("count").replaceWith(page.getElementById("count"));
    noteWhatWasSent();
    showTrouble("");
    settle();
    const first = document.querySelector("[aria-invalid]") ?? byId("refusal") ?? byId("step");
    const focused = response.redirected || !first ? byId("main") : first;
    focused.focus({ preventScroll: true });
    focused.scrollIntoView({
      block: focused.id === "step" || focused.id === "main" ? "start" : "center",
    });
    stopWaiting.abort();
  } catch (trouble) {
    showTrouble(TROUBLES[trouble] ?? TROUBLES.connection);
    byId("not-sent").hidden = false;
    stopWaiting.abort();
  } finally {
    form.ariaBusy = null;
  }
}

/** Leaves empty filters out of the URL, and takes a date for one in the reader's zone. */
function tidyFilters({ formData }) {
  for (const [name, value] of [...formData]) {
    const local =
      ["since", "before"].includes(name) &&
      value.trim().match(/^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d)?))?$/);
    const date = local && new Date(`${local[1]}T${local[2] ?? "00:00"}`);
    if (value === "") formData.delete(name);
    else if (date && !Number.isNaN(date.getTime()))
      formData.set(name, date.toISOString().replace(".000", ""));
  }
}

/** A search of a large ledger comes in parts. */
async function searchOn() {
  while (byId("search-on") && byId("calls").children.length < PAGE_OF_CALLS) {
    const link = byId("search-on");
    link.textContent = link.textContent.replace("Search", "Searching");
    const { page, problem } = await load(link.href);
    if (problem) return;
    byId("calls").append(...page.getElementById("calls").children);
    byId("after-calls").replaceWith(page.getElementById("after-calls"));
    if (byId("calls").children.length > 0) document.querySelector("#after-calls .empty")?.remove();
    writeTimes();
  }
}

/** The token is in the link's fragment. It is taken out of the address bar at once. */
function prepareSignIn() {
  if (location.hash.length < 20) return;
  byId("link").value = location.hash.slice(1);
  byId("needs-link").hidden = true;
  byId("has-link").hidden = false;
  history.replaceState(null, "", location.pathname);
}

noteWhatWasSent();
settle();
setInterval(() => writeTimes('time[data-style="left"]'), 1000);
document.addEventListener("submit", (event) => event.target.id === "answer" && sendAnswer(event));
document.addEventListener("visibilitychange", () => stopWaiting.abort());
addEventListener("beforeunload", askBeforeLeaving);
byId("filters")?.addEventListener("formdata", tidyFilters);
if (byId("sign-in")) {
  prepareSignIn();
  addEventListener("hashchange", prepareSignIn);
}
if (byId("main").dataset.problem === "store") reloadWhenStoreIsBack();
if (byId("main").dataset.version) follow();
searchOn().catch((trouble) => showTrouble(TROUBLES[trouble]));
