
// The key, the polling and the stop button. URLs are relative, for proxies' path prefixes.

const POLL_MS = 1000;
const TIMEOUT_MS = 10000;
// Servers behind one proxy share an origin, and so a storage.
const STORAGE_NAME = `teletensor key for ${location.pathname}`;

const dashboard = document.querySelector("main");
let key = storedKey();
let timer;
// Only the latest poll may change the page: an earlier one may have used another key.
let latestPoll = 0;
let previous = null;
let shareHistory = [];
let hasPollFailed = false;

// A browser that blocks storage throws. The key then lasts until the page is left.
function storedKey() {
  try { return sessionStorage.getItem(STORAGE_NAME) ?? ""; } catch { return ""; }
}

function setKey(given) {
  key = given;
  try { sessionStorage.setItem(STORAGE_NAME, key); } catch { /* See `storedKey`. */ }
}

async function request(method, path) {
  const headers = key ? {authorization: `Bearer ${key}`} : {};
  const options = {method, headers, cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS)};
  const reply = await fetch(path, options).catch(() => {
    throw new Error("the server does not answer");
  });
  const body = await reply.json().catch(() => null);
  if (reply.ok && body) return body;
  const message = body?.error ?? `the reply, of status ${reply.status}, is not teletensor's`;
  throw Object.assign(new Error(message), {status: reply.status});
}

function showProblem(text) {
  setText(byId("problem"), text);
  byId("problem").hidden = !text;
}

function askForKey(problem) {
  clearTimeout(timer);
  latestPoll += 1;
  setKey("");
  previous = null;
  shareHistory = [];
  dashboard.hidden = byId("forget").hidden = byId("state").hidden = true;
  byId("confirm").close();
  for (const each of dashboard.querySelectorAll("tbody")) each.replaceChildren();
  setText(byId("caller"), "");
  showProblem(problem);
  byId("login").hidden = false;
  byId("key").focus();
}

async function poll() {
  clearTimeout(timer);
  const number = ++latestPoll;
  try {
    const usage = await request("GET", "usage");
    if (number !== latestPoll) return;
    show(usage);
    if (hasPollFailed) showProblem("");
    hasPollFailed = false;
  } catch (error) {
    if (number !== latestPoll) return;
    if (error.status === 401) return askForKey(key && `Refused: ${error.message}.`);
    hasPollFailed = true;
    dashboard.classList.add("stale");
    setText(byId("state"), "Offline", "bad");
    showProblem(`Not up to date: ${error.message}. Trying again.`);
  }
  byId("state").hidden = false;
  if (!document.hidden) timer = setTimeout(poll, POLL_MS);
}

// An owner's share is how fast its device time has risen since the previous reply.
function noteShares(owners) {
  const now = {at: performance.now(), owners: new Map(owners.map((e) => [e.name, e.device_seconds]))};
  const elapsed = previous ? now.at - previous.at : Infinity;
  if (elapsed < POLL_MS / 2) return;
  if (previous) {
    const shares = new Map([...now.owners].map(([name, seconds]) => (
      [name, Math.max(seconds - (previous.owners.get(name) ?? seconds), 0) * 1000 / elapsed]
    )));
    // After a gap, as in a hidden tab, each second that was missed gets the mean.
    const count = Math.min(Math.round(elapsed / POLL_MS), HISTORY_LENGTH);
    shareHistory = [...shareHistory, ...Array(count).fill(shares)].slice(-HISTORY_LENGTH);
  }
  previous = now;
}

function show(usage) {
  noteShares(usage.owners);
  setText(byId("version"), usage.version);
  setText(byId("caller"), usage.admin ? `${usage.owner} (admin)` : `${usage.owner} (own work only)`);
  setText(byId("state"), usage.stopping ? "Stopping" : "Live", usage.stopping ? "warn" : "good");
  showDevices(usage.devices);
  showOwners(usage.owners, shareHistory.at(-1) ?? new Map(), usage.devices.length);
  showHistory(shareHistory, usage.devices.length);
  showSessions(usage.owners, askToStop);
  showModels(usage.models);
  showOps(usage.ops);
  dashboard.classList.remove("stale");
  dashboard.hidden = false;
  byId("login").hidden = true;
  byId("forget").hidden = !key;
}

function askToStop(session) {
  const dialog = byId("confirm");
  setText(byId("confirm-title"), `Stop ${session.name}?`);
  byId("keep").onclick = () => dialog.close();
  byId("stop").onclick = async () => {
    dialog.close();
    const path = [session.owner, session.id].map(encodeURIComponent).join("/");
    try {
      await request("DELETE", `sessions/${path}`);
      showProblem("");
    } catch (error) {
      showProblem(`Could not stop ${session.name}: ${error.message}.`);
    }
    if (byId("login").hidden) poll();
  };
  dialog.showModal();
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  const given = byId("key").value.trim();
  byId("key").value = "";
  // `fetch` would throw for other characters, as it does for a server that is down.
  if (!/^[!-~]+$/.test(given)) return askForKey("A key is printable ASCII, with no spaces.");
  setKey(given);
  showProblem("");
  poll();
};
byId("forget").onclick = () => askForKey("");
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && byId("login").hidden) poll();
});

if (document.documentElement.dataset.needsKey === "true" && !key) askForKey("");
else poll();
