
// From a reply of GET /usage to the page. The server's text only ever becomes `textContent`.

const HISTORY_LENGTH = 60;
const SERIES_COUNT = 8;
const MOST_ROWS = {owners: 50, sessions: 50, models: 20, ops: 8};

const byId = (id) => document.getElementById(id);
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Writing the same text again would clear a selection in it.
function setText(target, text, tone) {
  if (target.textContent !== text) target.textContent = text;
  if (tone) target.dataset.tone = tone;
}

// An owner keeps its colour for as long as the page is open.
const colours = new Map();

function colourOf(owner) {
  if (!colours.has(owner)) colours.set(owner, `var(--series-${colours.size % SERIES_COUNT})`);
  return colours.get(owner);
}

function ownerColumn(label, ownerOf, textOf) {
  return {label, kind: "text", fill(cell, item) {
    setText(cell, textOf(item));
    cell.classList.add("swatch");
    cell.style.setProperty("--series", colourOf(ownerOf(item)));
  }};
}

function column(label, textOf, kind = "figure") {
  return {label, kind, fill: (cell, item) => setText(cell, textOf(item))};
}

// It shows the items of the highest `weight`, in their given order. A row lasts as long as its
// item's `key` does, so that a button keeps its focus and its place.
function showTable(id, columns, items, {key, weight, ifEmpty}) {
  const table = byId(id);
  if (!table.tHead) {
    const heads = columns.map((each) => element("th", {className: each.kind}, each.label));
    table.createTHead().insertRow().append(...heads);
    table.createTBody();
  }
  const kept = new Set([...items].sort((a, b) => weight(b) - weight(a)).slice(0, MOST_ROWS[id]));
  const shown = items.filter((each) => kept.has(each));
  const body = table.tBodies[0];
  const keys = new Set(shown.map(key));
  const rows = new Map([...body.rows].map((row) => [row.dataset.key, row]));
  for (const [each, row] of rows) if (!keys.has(each)) row.remove();
  shown.forEach((item, place) => {
    const row = rows.get(key(item)) ?? newRow(columns, key(item));
    if (body.rows[place] !== row) body.insertBefore(row, body.rows[place] ?? null);
    columns.forEach((each, at) => each.fill(row.cells[at], item));
  });
  table.hidden = !items.length;
  const more = items.length - shown.length;
  setText(byId(`${id}-note`), !items.length ? ifEmpty : more ? `And ${numberText(more)} more.` : "");
}

function newRow(columns, key) {
  const row = element("tr");
  row.dataset.key = key;
  for (const {label, kind} of columns) {
    row.appendChild(element("td", {className: kind})).dataset.label = label;
  }
  return row;
}

function showDevices(devices) {
  const line = (...parts) => element("p", {}, ...parts.map((part) => element("span", {}, part)));
  byId("devices").replaceChildren(...devices.map((each) => {
    const share = each.used_bytes / each.max_bytes;
    const state = element("span");
    setText(state, each.running ? "Running" : "Idle", each.running ? "good" : "idle");
    const bar = element("div");
    bar.style.width = `${Math.min(share, 1) * 100}%`;
    const name = element("span", {className: "note"}, each.name);
    return element(
      "div",
      {className: "device"},
      line(element("span", {}, element("b", {}, each.device), " ", name), state),
      line("Memory", `${sizeText(each.used_bytes)} of ${sizeText(each.max_bytes)}`),
      element("div", {className: share > 0.9 ? "meter full" : "meter"}, bar),
      line("Cached models and plans", sizeText(each.cached_bytes)),
      line("Queue", `${numberText(each.waiting)} waiting`),
    );
  }));
}

// Each entry of `history` maps an owner to its device seconds per second.
function showHistory(history, deviceCount) {
  const totals = history.map((shares) => sum([...shares.values()]));
  const scale = Math.min(deviceCount, Math.max(1, ...totals.map(Math.round)));
  const bars = history.flatMap((shares, at) => {
    let y = 100;
    return [...shares].filter(([, share]) => share > 0).map(([owner, share]) => {
      const height = 100 * share / Math.max(scale, totals[at]);
      const bar = document.createElementNS("http://www.w3.org/2000/svg", "rect");
      const box = {x: HISTORY_LENGTH - history.length + at, y: y -= height, width: 0.85, height};
      for (const [name, value] of Object.entries(box)) bar.setAttribute(name, value);
      bar.style.fill = colourOf(owner);
      return bar;
    });
  });
  byId("history").replaceChildren(...bars);
  const now = Math.min(totals.at(-1), deviceCount);
  setText(byId("load"), totals.length ? `${percentText(now)} of a device now` : "");
  setText(byId("history-scale"), percentText(scale));
}

function showOwners(owners, shares, deviceCount) {
  const share = (owner) => Math.min(shares.get(owner.name) ?? 0, deviceCount);
  showTable("owners", [
    ownerColumn("Owner", (each) => each.name, (each) => each.name),
    column("Share now", (each) => percentText(share(each))),
    column("Device time", (each) => durationText(each.device_seconds)),
    column("Memory", (each) => sizeText(each.bytes)),
    column("Requests", (each) => numberText(each.queued)),
  ], owners, {key: (each) => each.name, weight: busyFirst, ifEmpty: ""});
}

function busyFirst(item) {
  return (item.running || item.queued ? 2 ** 50 : 0) + item.bytes;
}

function showSessions(owners, askToStop) {
  const sessions = owners.flatMap((owner) => owner.sessions.map(
    (each) => ({...each, owner: owner.name, name: `${owner.name}/${each.id}`}),
  ));
  showTable("sessions", [
    ownerColumn("Session", (each) => each.owner, (each) => each.name),
    {label: "State", kind: "text", fill(cell, each) {
      if (each.running) setText(cell, `Running ${each.op}`, "good");
      else if (each.queued) setText(cell, "Waiting", "warn");
      else setText(cell, "Idle", "idle");
    }},
    column("Device time", (each) => durationText(each.device_seconds)),
    column("Memory", (each) => sizeText(each.bytes)),
    column("Tensors", (each) => numberText(each.tensors)),
    column("Age", (each) => ageText(each.age_seconds)),
    {label: "", kind: "action", fill(cell, each) {
      if (cell.firstChild) return;
      const button = cell.appendChild(element("button", {onclick: () => askToStop(each)}, "Stop"));
      button.setAttribute("aria-label", `Stop ${each.name}`);
    }},
  ], sessions, {key: (each) => each.name, weight: busyFirst, ifEmpty: "No session is open."});
}

function showModels(models) {
  const name = (each) => `${each.owner}/${each.name}`;
  showTable("models", [
    ownerColumn("Caller/model", (each) => each.owner, name),
    column("Calls/s", (each) => numberText(each.calls_per_second)),
    column("Median", (each) => durationText(each.median_seconds)),
    column("p95", (each) => durationText(each.p95_seconds)),
    column("Failed", (each) => numberText(each.failures)),
  ], models, {
    key: name, weight: (each) => each.calls_per_second, ifEmpty: "No model has been called.",
  });
}

function showOps(ops) {
  const mean = (op) => op.device_seconds / Math.max(op.calls, 1);
  showTable("ops", [
    column("Op", (each) => each.name, "text"),
    column("Per call", (each) => durationText(mean(each))),
    column("Calls", (each) => numberText(each.calls)),
    column("Total", (each) => durationText(each.device_seconds)),
  ], [...ops].sort((a, b) => mean(b) - mean(a)), {
    key: (each) => each.name, weight: mean, ifEmpty: "No op has run.",
  });
}
