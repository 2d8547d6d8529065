// Rates and estimates from the statuses that the page has seen.

const samplesKept = 120;
// A rate looks back over this many seconds, so that it spans several blocks or commits.
const rateWindow = 30;
// The time left is first told after this many seconds. A new estimate then takes about as long to replace the last.
const settling = 10;

// A History holds the recent samples of one counter, and of a lag, oldest first.
export class History {
  samples = [];
  // secondsLeft is undefined unless the lag is shrinking.
  secondsLeft;

  add(total, lag = 0, height = 0) {
    const now = { time: performance.now() / 1000, total: Number(total), lag: Number(lag), height: Number(height) };
    const last = this.samples.at(-1);
    // A counter starts again when its job moves to another replica.
    if (last && now.total < last.total) this.samples = [];
    const first = this.samples.find((sample) => now.time - sample.time <= rateWindow);
    now.rate = first && now.time > first.time ? (now.total - first.total) / (now.time - first.time) : 0;
    this.samples = [...this.samples.slice(1 - samplesKept), now];
    this.estimate(now, last);
  }

  get rate() {
    return this.samples.at(-1).rate;
  }

  estimate(now, last) {
    const gain = this.gain();
    if (!(gain > 0)) {
      this.secondsLeft = undefined;
      return;
    }
    const measured = now.lag / gain;
    const elapsed = now.time - last.time;
    const expected = this.secondsLeft === undefined ? measured : this.secondsLeft - elapsed;
    this.secondsLeft = expected + (measured - expected) * Math.min(1, elapsed / settling);
  }

  // gain is how many blocks a second the lag shrinks by. Commits come in bursts, so it measures from one commit to another.
  gain() {
    const began = this.samples.findLastIndex((sample, i) => sample.lag === 0 || sample.height < this.samples[i - 1]?.height);
    const commits = this.samples.filter((sample, i) => i > began && sample.height > this.samples[i - 1]?.height);
    const [first, last, now] = [commits[0], commits.at(-1), this.samples.at(-1)];
    if (commits.length < 2 || last.time - first.time < settling) return 0;
    // A commit that is long overdue counts against the job.
    const usualGap = (last.time - first.time) / (commits.length - 1);
    const end = Math.max(last.time, now.time - 2 * usualGap);
    return (first.lag - last.lag) / (end - first.time);
  }
}
