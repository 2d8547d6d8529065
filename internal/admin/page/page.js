// The status page. Whatever comes from the daemon is set as textContent, never as markup.
"use strict";

const pollMilliseconds = 1000;
const samplesKept = 120;
const samplesPerRate = 5;
const tablesOpenAtFirst = 2;
const tones = { running: "good", done: "good", starting: "busy", retrying: "warn", failed: "bad" };

const $ = (selector, root = document) => root.querySelector(selector);
const sum = (numbers) => numbers.reduce((a, b) => a + Number(b), 0);
const whole = (digits) => BigInt(digits).toLocaleString("en");
const rough = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
const blocks = (n) => `${rough(n)} ${Number(n) === 1 ? "block" : "blocks"}`;
const since = (time) => duration((Date.now() - Date.parse(time)) / 1000);
const phrases = (...parts) => parts.filter(Boolean).join(" · ");

function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.max(0, Math.round(seconds / size))} ${unit}`;
}

// The admin token lasts as long as the browser's tab.
$("#token").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("#token input").value.trim());
  $("#token").reset();
  $("#token").hidden = true;
};

// A header holds bytes, and the daemon expects those of UTF-8.
const bearer = (token) => `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;

async function get(path) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { authorization: bearer(token) } : {};
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(10_000) });
  if (response.status === 401) {
    if (token === sessionStorage.getItem("token")) $("#token").hidden = false;
    throw new Error(token ? "The admin token is wrong." : "Enter the admin token above.");
  }
  const body = await response.json();
  if (!response.ok) throw new Error(body.message);
  return body;
}

// Unchanged text is left alone, so that a selection in it survives.
function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function showPill(element, text, tone = "") {
  write(element, text);
  element.className = `pill ${tone}`;
}

function showChart(figure, label, values) {
  const top = Math.max(1, ...values);
  const step = 100 / Math.max(1, values.length - 1);
  const points = values.map((value, i) => `${i * step},${30 - (27 * value) / top}`).join(" ");
  write($("b", figure), label);
  $("polyline", figure).setAttribute("points", points);
  $("polygon", figure).setAttribute("points", `0,30 ${points} ${(values.length - 1) * step},30`);
}

function showTable(table, rows, whenEmpty) {
  const content = JSON.stringify([rows, whenEmpty]);
  if (table.shown === content) return;
  table.shown = content;
  table.replaceChildren();
  if (rows.length === 0) {
    table.createCaption().textContent = whenEmpty;
    return;
  }
  const head = table.createTHead().insertRow();
  for (const name of Object.keys(rows[0])) head.appendChild(document.createElement("th")).textContent = name;
  const body = table.createTBody();
  for (const row of rows) {
    const line = body.insertRow();
    for (const value of Object.values(row)) {
      const cell = line.insertCell();
      cell.textContent = cell.title = typeof value === "string" ? value : JSON.stringify(value);
      cell.classList.toggle("number", /^-?[\d.]{1,100}$/.test(cell.title));
    }
  }
}

// A Card shows one stream or webhook, and remembers its recent past.
class Card {
  samples = [];
  loading = new Set();

  constructor(stream, open) {
    this.element = $("#card").content.firstElementChild.cloneNode(true);
    this.path = `v1/streams/${encodeURIComponent(stream.name)}`;
    this.element.dataset.stream = stream.name;
    write(this.$("h2"), stream.name);
    this.$(".rows").open = open;
    this.$(".rows").hidden = stream.kind === "webhook";
    for (const details of this.element.querySelectorAll("details")) details.ontoggle = () => this.loadTables();
  }

  $(selector) {
    return $(selector, this.element);
  }

  get latest() {
    return this.samples.at(-1);
  }

  sample(stream) {
    const now = { time: performance.now() / 1000, records: Number(stream.counters.records), lag: Number(stream.lag) };
    const before = this.samples.at(-samplesPerRate) ?? this.samples[0];
    const perSecond = (key) => (before ? (now[key] - before[key]) / (now.time - before.time) : 0);
    // Counters start again when the stream moves to another replica.
    this.samples.push({ ...now, rate: Math.max(0, perSecond("records")), gain: -perSecond("lag") });
    this.samples = this.samples.slice(-samplesKept);
  }

  show(stream, queryURL) {
    this.sample(stream);
    const backfilling = stream.state === "running" && !stream.caught_up;
    const tone = stream.stale ? "bad" : backfilling ? "busy" : tones[stream.state];
    showPill(this.$(".pill"), phrases(stream.state, stream.rebuilding && "rebuilding", stream.stale && "stale"), tone);
    write(this.$(".about"), phrases(stream.kind, stream.owner && `on ${stream.owner}`));
    this.$(".query").hidden = !queryURL;
    this.$(".query").href = queryURL ?? "";
    this.showProgress(stream, tone);
    // The first sample has nothing to measure a rate against.
    showChart(this.$(".rate"), rough(this.latest.rate), this.samples.slice(1).map((s) => s.rate));
    showChart(this.$(".lag"), blocks(stream.lag), this.samples.map((s) => s.lag));
    this.showTrouble(stream);
    this.loadTables();
  }

  showProgress(stream, tone = "") {
    const { start_height: start, last_processed_height: height, target_height: target, counters } = stream;
    const share = stream.caught_up ? 1 : height < 0 || target < 0 ? 0 : Math.min(1, (height - start + 1) / Math.max(1, target - start + 1));
    const { lag, gain } = this.latest;
    write(this.$(".height"), height < 0 ? "–" : whole(height));
    write(this.$(".target"), target < 0 ? "" : `of ${whole(Math.max(height, target))}`);
    Object.assign(this.$("progress"), { value: share, className: tone });
    write(this.$(".outlook"), phrases(
      stream.caught_up ? "Caught up" : target >= 0 && `${Math.floor(100 * Math.max(0, share))}%`,
      !stream.caught_up && lag > 0 && gain > 0 && `${duration(lag / gain)} left`,
      stream.detail,
      counters.pending > 0 && `${whole(counters.pending)} pending`,
      counters.untraced > 0 && `incomplete: ${whole(counters.untraced)} untraced keys`,
      stream.last_record_at && `last record ${since(stream.last_record_at)} ago`,
    ));
  }

  showTrouble({ last_error: error, healthy, restart_count: restarts, warnings, counters }) {
    this.$(".error").hidden = !error;
    if (error) {
      this.$(".error").classList.toggle("bad", !healthy);
      write(this.$(".error b"), phrases(`Last error ${since(error.time)} ago`, error.phase, error.endpoint, `restarts: ${restarts}`) + "\n");
      write(this.$(".error span"), error.message);
    }
    this.$(".warnings").hidden = warnings.length === 0;
    write(this.$(".warnings"), warnings.join("\n"));
    this.$(".quarantine").hidden = !(counters.quarantined > 0);
    write(this.$(".quarantine summary"), `${whole(counters.quarantined)} in quarantine`);
  }

  loadTables() {
    this.load(this.$(".rows"), "rows?limit=5", (body) => body.rows.map((row) => JSON.parse(row)));
    this.load(this.$(".quarantine"), "quarantine?limit=10", (body) => body.records.map(({ height, index, key, reason }) =>
      key ? { key, reason } : { height, index, reason }));
  }

  async load(details, path, rowsOf) {
    if (details.hidden || !details.open || this.loading.has(details)) return;
    this.loading.add(details);
    try {
      showTable($("table", details), rowsOf(await get(`${this.path}/${path}`)), "None yet.");
    } catch (error) {
      showTable($("table", details), [], error.message);
    }
    this.loading.delete(details);
  }
}

let cards = new Map();
let links = new Map();

function showCards(status) {
  const previous = cards;
  cards = new Map();
  for (const stream of [...status.streams, ...status.webhooks]) {
    const key = `${stream.kind} ${stream.name}`;
    const card = previous.get(key) ?? new Card(stream, cards.size < tablesOpenAtFirst);
    card.show(stream, stream.kind === "webhook" ? undefined : links.get(stream.name));
    cards.set(key, card);
  }
  if (String([...cards.keys()]) !== String([...previous.keys()])) {
    $("main").replaceChildren(...[...cards.values()].map((card) => card.element));
  }
}

function showTotals({ streams, healthy, synced, version, replica, started_at: startedAt }) {
  const [health, tone] = !healthy ? ["needs attention", "bad"] : synced ? ["healthy", "good"] : ["not caught up", "busy"];
  showPill($("#health"), health, tone);
  document.title = `indexerd · ${health}`;
  write($("#about"), phrases(version, replica, `up ${since(startedAt)}`));
  write($("#caught-up"), `${streams.filter((s) => s.caught_up).length} of ${streams.length}`);
  write($("#rate"), rough(sum(streams.map((s) => cards.get(`${s.kind} ${s.name}`).latest.rate))));
  write($("#lag"), blocks(Math.max(0, ...streams.map((s) => s.lag))));
  write($("#quarantined"), whole(sum(streams.map((s) => s.counters.quarantined))));
}

async function refresh() {
  const status = await get("v1/status").catch(() => null);
  document.body.classList.toggle("offline", !status);
  if (!status) {
    showPill($("#health"), "no answer from the daemon", "bad");
    document.title = "indexerd · no answer";
    return;
  }
  showCards(status);
  showTotals(status);
}

// The links need the database, so the status does not wait for them.
async function refreshLinks() {
  links = await get("links").then((body) => new Map(Object.entries(body)), () => links);
}

async function poll(work, pause) {
  try {
    if (!document.hidden) await work();
  } finally {
    setTimeout(poll, pause, work, pause);
  }
}

poll(refreshLinks, 5 * pollMilliseconds);
poll(refresh, pollMilliseconds);
