// Every page works without this script. The script writes times in the reader's time zone, keeps
// the elements that are marked `data-live` up to date, and posts an answer in such a way that a
// failure loses nothing that was typed.

const TIMEOUT_MS = 15_000;
const PAUSE_MS = 1000;
const LEAST_PAUSE_MS = 200;
const PAGE_OF_CALLS = 50;
const FAILURE_MESSAGES = {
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
/** Counts the pages that posting the form has brought, so that an older poll cannot replace one. */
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

function showBanner(text) {
  if (byId("trouble").textContent !== text) byId("trouble").textContent = text;
}

function messageOf(problemPage) {
  const [title, advice] = problemPage.querySelectorAll("h1, #advice");
  return `${title.textContent}. ${advice.textContent}`;
}

/** Fetches and parses a page. Rejects with a key of `FAILURE_MESSAGES`. */
async function load(url, options = {}) {
  let response, text;
  try {
    response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS), ...options });
    text = await response.text();
  } catch {
    throw "connection";
  }
  const page = new DOMParser().parseFromString(text, "text/html");
  const problem = page.getElementById("main")?.dataset.problem;
  if (response.status === 401) throw "session";
  if (problem === "store") throw "store";
  // An error page without `main` is a proxy's, so the server was not reached.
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
  applyServerState();
}

function noteWhatWasSent() {
  for (const element of document.querySelectorAll("[data-live]"))
    sentHtml.set(element.id, element.outerHTML);
}

function hasTyped() {
  return !byId("arguments") || byId("answer").elements.reason.value !== "";
}

/** Asks before the reader goes back or reloads, if that would lose a half-written answer. */
function askBeforeLeaving(event) {
  const isDiscarding =
    byId("buttons")?.contains(document.activeElement) && document.activeElement.href;
  if (byId("answer") && !byId("buttons").disabled && hasTyped() && !isDiscarding)
    event.preventDefault();
}

/** Brings the clock, the title, the times and the form in line with what the server has sent. */
function applyServerState() {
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
  const timer = setTimeout(() => stopWaiting.abort(), TIMEOUT_MS);
  // If this poll fails, so does the reload that follows, which then shows why.
  await load(`/changes?version=${byId("main").dataset.version}`, { signal }).catch(() => {});
  clearTimeout(timer);
}

/** Reloads the live elements whenever the requests change, for as long as the page is open. */
async function follow() {
  let hasFailed = false;
  for (;;) {
    await (hasFailed ? sleep(PAUSE_MS) : Promise.all([waitForChange(), sleep(LEAST_PAUSE_MS)]));
    await waitUntilVisible();
    try {
      const before = generation;
      // A page with nothing live in it needs only the inbox's count.
      const hasLive = byId("main").querySelector("[data-live]");
      const { page, problem } = await load(hasLive ? location.href : "/");
      if (!problem && before === generation) update(page);
      if (problem || hasFailed) showBanner(problem ? messageOf(page) : "");
      hasFailed = Boolean(problem);
    } catch (failure) {
      showBanner(FAILURE_MESSAGES[failure] ?? FAILURE_MESSAGES.connection);
      hasFailed = true;
    }
  }
}

async function reloadWhenStoreIsBack() {
  for (;;) {
    await sleep(PAUSE_MS);
    try {
      await load("/changes");
      break;
    } catch (failure) {
      // A reader who has been signed out meanwhile gets the sign-in page.
      if (failure === "session") break;
    }
  }
  location.replace(location.pathname + location.search);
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
    if (problem) return showBanner(messageOf(page));
    generation += 1;
    byId("main").replaceWith(page.getElementById("main"));
    byId("count").replaceWith(page.getElementById("count"));
    noteWhatWasSent();
    showBanner("");
    applyServerState();
    const first = document.querySelector("[aria-invalid]") ?? byId("refusal") ?? byId("step");
    const focused = response.redirected || !first ? byId("main") : first;
    focused.focus({ preventScroll: true });
    focused.scrollIntoView({
      block: focused.id === "step" || focused.id === "main" ? "start" : "center",
    });
    stopWaiting.abort();
  } catch (failure) {
    showBanner(FAILURE_MESSAGES[failure] ?? FAILURE_MESSAGES.connection);
    byId("not-sent").hidden = false;
    stopWaiting.abort();
  } finally {
    form.ariaBusy = null;
  }
}

/** A date such as "2026-01-31 09:00" in the reader's time zone, as UTC. Null for any other text. */
function localDateAsUtc(text) {
  const parts = text.trim().match(/^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d)?))?$/);
  if (!parts) return null;
  const date = new Date(`${parts[1]}T${parts[2] ?? "00:00"}`);
  return Number.isNaN(date.getTime()) ? null : date.toISOString().replace(".000", "");
}

/** Leaves empty filters out of the URL, and reads dates in the reader's time zone. */
function normalizeFilters({ formData }) {
  for (const [name, value] of [...formData]) {
    if (value === "") {
      formData.delete(name);
    } else if (name === "since" || name === "before") {
      formData.set(name, localDateAsUtc(value) ?? value);
    }
  }
}

/** A search of a large ledger comes in parts. This loads further parts until the page is full. */
async function continueSearch() {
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

/** Moves the token from the link's fragment into the form, and out of the address bar. */
function prepareSignIn() {
  if (location.hash.length < 20) return;
  byId("link").value = location.hash.slice(1);
  byId("needs-link").hidden = true;
  byId("has-link").hidden = false;
  history.replaceState(null, "", location.pathname);
}

noteWhatWasSent();
applyServerState();
setInterval(() => writeTimes('time[data-style="left"]'), 1000);
document.addEventListener("submit", (event) => {
  if (event.target.id === "answer") sendAnswer(event);
});
document.addEventListener("visibilitychange", () => stopWaiting.abort());
addEventListener("beforeunload", askBeforeLeaving);
byId("filters")?.addEventListener("formdata", normalizeFilters);
if (byId("sign-in")) {
  prepareSignIn();
  addEventListener("hashchange", prepareSignIn);
}
if (byId("main").dataset.problem === "store") reloadWhenStoreIsBack();
if (byId("main").dataset.version) follow();
continueSearch().catch((failure) => showBanner(FAILURE_MESSAGES[failure]));
