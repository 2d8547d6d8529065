// Numbers and times as people read them.
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const fraction = new Intl.NumberFormat("en", { maximumSignificantDigits: 1 });

export const whole = (digits) => BigInt(digits).toLocaleString("en");
export const rough = (n) => (n > 0 && n < 1 ? fraction : compact).format(n);
export const count = (digits, noun) => `${whole(digits)} ${noun}${Number(digits) === 1 ? "" : "s"}`;
export const blocks = (n) => `${rough(n)} ${Number(n) === 1 ? "block" : "blocks"}`;
export const phrases = (...parts) => parts.filter(Boolean).join(" · ");

// inLargestUnit takes units from the largest down, and uses the first of which there are at least two.
function inLargestUnit(n, units) {
  const [size, unit] = units.find(([size]) => n >= 2 * size) ?? units.at(-1);
  return `${Math.max(0, Math.round(n / size))} ${unit}`;
}

export const duration = (seconds) => inLargestUnit(seconds, [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]]);
export const bytes = (n) => inLargestUnit(n, [[1e12, "TB"], [1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]]);

// timeLeft claims no more precision than an estimate has.
export function timeLeft(seconds) {
  if (seconds < 50) return "under a minute left";
  const minutes = Math.round(seconds / 60);
  const step = minutes > 15 ? 5 : 1;
  return `about ${minutes < 120 ? `${step * Math.round(minutes / step)} min` : duration(seconds)} left`;
}
