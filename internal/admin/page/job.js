// One job of any kind. What it shows goes by the fields that the job has, never by the name of its kind.
import { get, secondsSince } from "./daemon.js";
import { $, showChart, showLinks, showNote, showPill, showTable, write, writeName } from "./dom.js";
import { History } from "./history.js";
import { blocks, count, duration, phrases, rough, timeLeft, whole } from "./words.js";

const ago = (time) => `${duration(secondsSince(time))} ago`;
const isFailing = (job) => job.state === "retrying" || job.state === "failed";

// A projection has tables of its own. Its quarantine holds the events that its rules have rejected, which is no fault.
export const isProjection = (job) => job.tables.length > 0;

// urgency sorts the list: what is unhealthy, then what is stopped, then the rest in the order of the config.
export function urgency(job) {
  if (!job.healthy) return 0;
  return job.state === "paused" || job.standing_still ? 1 : 2;
}

function stateOf(job) {
  const unhealthy = job.stale ? "stale" : "unhealthy";
  const state = job.healthy || isFailing(job) ? job.state : unhealthy;
  return phrases(state, job.rebuilding && "rebuilding");
}

function toneOf(job) {
  if (!job.healthy) return "bad";
  if (job.standing_still) return "warn";
  if (job.caught_up || job.state === "done") return "good";
  return job.state === "running" || job.state === "starting" ? "busy" : "";
}

function shareDone({ caught_up: caughtUp, start_height: start, last_processed_height: height, target_height: target }) {
  if (caughtUp) return 1;
  const total = target - start + 1;
  return height < 0 || total <= 0 ? 0 : Math.min(1, Math.max(0, (height - start + 1) / total));
}

function nextTry({ retry_at: retryAt }) {
  const wait = -secondsSince(retryAt);
  return wait >= 0.5 ? `next try in ${duration(wait)}` : "trying again now";
}

// gapsOf lists what a table lacks. A derived table's pending records and skipped heights are told by its streams.
function gapsOf({ counters, inputs, lowest_pending_height: lowestPending, standing_still: standingStill }) {
  const isOwn = inputs.length === 0;
  return [
    standingStill && "The table takes no blocks until its replacement is ready.",
    isOwn && counters.pending > 0 && `${count(counters.pending, "record")} pending, from height ${whole(lowestPending)}.`,
    isOwn && counters.skipped_heights > 0 && `Incomplete: ${count(counters.skipped_heights, "height")} skipped.`,
    counters.untraced > 0 && `Incomplete: ${count(counters.untraced, "key")} untraced.`,
  ].filter(Boolean);
}

// A transaction's hash would push the stream's own columns out of sight.
const withTransactionLast = ({ _tx, ...others }) => (_tx === undefined ? others : { ...others, _tx });

export class JobRow {
  history = new History();
  loading = new Set();

  constructor(job, { open, isDerived }) {
    this.element = $("#job").content.firstElementChild.cloneNode(true);
    this.element.dataset.stream = job.name;
    this.path = `v1/streams/${encodeURIComponent(job.name)}`;
    writeName(this.$(".name"), job.name);
    write(this.$(".kind"), job.kind);
    this.$(".rows").open = true;
    this.$(".rows").hidden = !job.source;
    // A derived table takes its rows in its streams' commits, and counts none.
    this.$(".rate").hidden = isDerived;
    this.setOpen(open);
    this.$(".name").onclick = () => {
      this.setOpen(this.$(".body").hidden);
      this.showBody();
    };
    for (const details of this.element.querySelectorAll("details")) details.ontoggle = () => this.loadTables();
  }

  $(selector) {
    return $(selector, this.element);
  }

  setOpen(open) {
    this.$(".body").hidden = !open;
    this.$(".name").ariaExpanded = String(open);
  }

  matches(words) {
    const text = [this.job.name, this.job.kind, this.job.source, ...this.job.tables, stateOf(this.job)].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  }

  show(job, links) {
    this.job = job;
    this.links = links;
    this.history.add(job.counters.records, job.lag, job.last_processed_height);
    this.showLine();
    this.showTrouble();
    this.showBody();
  }

  showLine() {
    const { job } = this;
    const { last_processed_height: height, target_height: target } = job;
    const { secondsLeft } = this.history;
    const isGaining = job.state === "running" && job.healthy && !job.caught_up && secondsLeft !== undefined;
    showPill(this.$(".pill"), stateOf(job), toneOf(job));
    write(this.$(".height"), height < 0 ? "–" : whole(height));
    write(this.$(".target"), target < 0 ? "" : `of ${whole(Math.max(height, target))}`);
    Object.assign(this.$("progress"), { value: shareDone(job), className: toneOf(job) });
    write(this.$(".outlook"), phrases(
      job.caught_up ? "Caught up" : job.lag > 0 && `${blocks(job.lag)} behind`,
      isGaining && timeLeft(secondsLeft),
      job.detail,
      job.counters.quarantined > 0 && `${whole(job.counters.quarantined)} ${isProjection(job) ? "rejected" : "quarantined"}`,
    ));
  }

  showTrouble() {
    const { job } = this;
    const error = job.last_error;
    const failing = isFailing(job) && error !== null;
    this.$(".error").hidden = !failing;
    if (failing) {
      write(this.$(".error b"), phrases(error.summary, error.endpoint, ago(error.time), nextTry(error)));
      write(this.$(".error span"), error.message);
    }
    showNote(this.$(".problems"), job.problems.map((problem) => problem.message).join("\n"));
    showNote(this.$(".warnings"), [...gapsOf(job), ...job.warnings].join("\n"));
  }

  showBody() {
    if (this.$(".body").hidden) return;
    const { job } = this;
    const { samples, rate } = this.history;
    const reads = job.source || job.inputs.join(", ");
    write(this.$(".about"), phrases(reads && `Reads ${reads}`, job.owner && `on ${job.owner}`, job.last_record_at && `last record ${ago(job.last_record_at)}`));
    showNote(this.$(".past"), this.pastError());
    this.showQueries();
    // The first sample has nothing to measure a rate against.
    showChart(this.$(".rate"), rough(rate), samples.slice(1).map((sample) => sample.rate));
    showChart(this.$(".lag"), blocks(job.lag), samples.map((sample) => sample.lag));
    this.$(".quarantine").hidden = !(job.counters.quarantined > 0);
    this.$(".quarantine").classList.toggle("warn", !isProjection(job));
    write(this.$(".quarantine summary"), `${whole(job.counters.quarantined)} ${isProjection(job) ? "rejected by the rules" : "in quarantine"}`);
    this.loadTables();
  }

  showQueries() {
    const { job, links } = this;
    this.$(".query").hidden = isProjection(job) || !links.has(job.name);
    this.$(".query").href = links.get(job.name) ?? "";
    this.$(".tables").hidden = !isProjection(job);
    showLinks(this.$(".tables ul"), job.tables, links);
  }

  // pastError tells of an error that does not hold the job up now.
  pastError() {
    const error = this.job.last_error;
    if (!error || isFailing(this.job)) return "";
    if (error.recovered_at) return `Recovered ${ago(error.recovered_at)} from: ${error.summary}.`;
    return `Last error, ${ago(error.time)}: ${error.message}`;
  }

  loadTables() {
    if (this.$(".body").hidden || this.element.hidden) return;
    this.load(this.$(".rows"), "rows?limit=5", (body) => body.rows.map((row) => withTransactionLast(JSON.parse(row))));
    this.load(this.$(".quarantine"), "quarantine?limit=10", (body) => body.records.map(({ height, index, key, reason }) =>
      ({ ...(key && { key }), height, index, reason })));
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
