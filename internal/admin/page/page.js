// The status page: it polls the daemon, and shows the totals, the jobs, the sources and the views.
import { get, secondsSince } from "./daemon.js";
import { $, arrange, showLinks, showPill, showTable, write } from "./dom.js";
import { History } from "./history.js";
import { JobRow, isProjection, urgency } from "./job.js";
import { blocks, bytes, duration, phrases, rough, whole } from "./words.js";

const pollMilliseconds = 1000;
// Up to fewJobs need no filter, and the first of them are open from the start.
const fewJobs = 8;
const openAtFirst = 2;
const namedInHeader = 3;

const sum = (numbers) => numbers.reduce((a, b) => a + Number(b), 0);
const keyOf = (job) => `${job.kind} ${job.name}`;

// Every list in the status whose items have a state is a list of jobs.
const jobsOf = (status) => Object.values(status).filter(Array.isArray).flat().filter((item) => item.state);

let rows = new Map();
let links = new Map();
const sourceHistories = new Map();

function showJobs(status, jobs) {
  const previous = rows;
  const tables = new Set(status.streams);
  rows = new Map();
  for (const job of jobs) {
    const open = jobs.length <= fewJobs && rows.size < openAtFirst;
    const row = previous.get(keyOf(job)) ?? new JobRow(job, { open, isDerived: tables.has(job) && !job.source });
    row.show(job, tables.has(job) ? links : new Map());
    rows.set(keyOf(job), row);
  }
  const sorted = [...rows.values()].sort((a, b) => urgency(a.job) - urgency(b.job));
  arrange($("main"), sorted.map((row) => row.element));
  $("#filter").hidden = jobs.length <= fewJobs && !$("#filter").value;
  applyFilter();
}

function applyFilter() {
  const words = $("#filter").value.toLowerCase().split(/\s+/);
  for (const row of rows.values()) row.element.hidden = !row.matches(words);
  $("#no-match").hidden = [...rows.values()].some((row) => !row.element.hidden);
}

function healthOf(status, jobs) {
  const troubled = jobs.filter((job) => !job.healthy).map((job) => job.name);
  if (status.refused_config) troubled.unshift("the config");
  if (troubled.length === 0) return status.synced ? ["healthy", "good"] : ["not caught up", "busy"];
  const more = troubled.length - namedInHeader;
  return [`needs attention: ${troubled.slice(0, namedInHeader).join(", ")}${more > 0 ? ` and ${more} more` : ""}`, "bad"];
}

function showHealth(text, tone) {
  showPill($("#health"), text, tone);
  document.title = `indexerd · ${text}`;
}

function showRefusal(refusal) {
  $("#refused").hidden = !refusal;
  if (!refusal) return;
  write($("#refused b"), `${refusal.summary}, and the config before it is still in force.`);
  write($("#refused span"), refusal.message);
}

function showTotals({ streams: tables, version, replica, started_at: startedAt }) {
  const streams = tables.filter((job) => job.source);
  write($("#about"), phrases(version, replica, `up ${duration(secondsSince(startedAt))}`));
  write($("#caught-up"), `${tables.filter((job) => job.caught_up).length} of ${tables.length}`);
  write($("#rate"), rough(sum(streams.map((job) => rows.get(keyOf(job)).history.rate))));
  write($("#lag"), blocks(Math.max(0, ...tables.map((job) => job.lag))));
  write($("#quarantined"), whole(sum(tables.filter((job) => !isProjection(job)).map((job) => job.counters.quarantined))));
}

function showSources(sources) {
  showTable($("#sources table"), sources.map((source) => {
    const history = sourceHistories.get(source.name) ?? new History();
    sourceHistories.set(source.name, history);
    history.add(source.calls);
    return {
      "Source": source.name,
      "Calls": whole(source.calls),
      "Calls/s": rough(history.rate),
      "Received": bytes(source.bytes),
      "Rate limit": source.rate_limit > 0 ? `${rough(source.rate_limit)}/s` : "none",
    };
  }), "None.");
}

function showViews(views) {
  $("#views").hidden = $("a[href='#views']").hidden = views.length === 0;
  showLinks($("#views ul"), views.map((view) => view.name), links);
}

async function refresh() {
  const status = await get("v1/status").catch(() => null);
  document.body.classList.toggle("offline", !status);
  if (!status) {
    showHealth("no answer from the daemon", "bad");
    return;
  }
  const jobs = jobsOf(status);
  showHealth(...healthOf(status, jobs));
  showRefusal(status.refused_config);
  showJobs(status, jobs);
  showTotals(status);
  showSources(status.sources);
  showViews(status.views);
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

$("#filter").oninput = applyFilter;
poll(refreshLinks, 5 * pollMilliseconds);
poll(refresh, pollMilliseconds);
