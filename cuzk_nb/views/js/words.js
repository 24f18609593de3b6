// What the tooltips say, and what is said of a partition that is being followed.

const MOST_NAMES = 3;
const PHASES = ["synthesis", "held back", "queue", "window", "finalizing"]; // as in the legend

function fixed(value, decimals) {
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  return value.toLocaleString("en-US", digits);
}

// At least three significant digits, and never an exponent.
export function quantity(value) {
  if (Number.isInteger(value)) return fixed(value, 0);
  return fixed(value, Math.min(6, Math.max(0, 2 - Math.floor(Math.log10(Math.abs(value))))));
}

export function duration(seconds) {
  const ms = Math.round(seconds * 1e7) / 1e4; // The times are given to a tenth of a microsecond.
  return ms >= 1000 ? `${quantity(ms / 1000)} s` : `${quantity(ms)} ms`;
}

function size(bytes) {
  const units = ["bytes", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(bytes) / 10));
  return `${quantity(bytes / 1024 ** power)} ${units[power]}`;
}

// Both times have enough decimals to tell them apart.
function interval(start, end) {
  const [scale, unit, most] = end < 2 ? [1e3, "ms", 4] : [1, "s", 7];
  const decimals = Math.min(most, Math.max(0, 2 - Math.floor(Math.log10(scale * (end - start)))));
  return `from ${fixed(scale * start, decimals)} to ${fixed(scale * end, decimals)} ${unit}`;
}

function barsOf(groups, owner) {
  return groups.flatMap((group) => group.bars.filter((bar) => bar[3].includes(owner)));
}

function totalSeconds(bars) {
  return bars.reduce((total, [start, end]) => total + end - start, 0);
}

// The lines of a bar's tooltip.
export function describeBar(panel, group, bar) {
  const [start, end, , owners, bytes] = bar;
  const names = owners.slice(0, MOST_NAMES).map((owner) => panel.partitions[owner]);
  if (owners.length > MOST_NAMES) names.push(`and ${owners.length - MOST_NAMES} more`);
  if (owners.length > 1) names.unshift(`shared by ${owners.length} partitions:`);
  const lines = [group.what, ...names, `${duration(end - start)}, ${interval(start, end)}`];
  const alike = panel.groups.filter((other) => other.what === group.what);
  const slices = barsOf(alike, owners[0]).sort((a, b) => a[0] - b[0]);
  if (slices.length > 1) {
    const total = duration(totalSeconds(slices));
    lines.push(`${slices.indexOf(bar) + 1} of ${slices.length}, which take ${total} in all`);
  }
  if (bytes > 0) {
    const rate = end > start ? ` at ${quantity(bytes / (end - start) / 1e9)} GB/s` : "";
    lines.push(size(bytes) + rate);
  }
  return lines;
}

// A partition's whole time, and how long it spent in each phase.
export function describePartition(panel, owner) {
  const bars = barsOf(panel.groups, owner);
  const start = bars.reduce((least, bar) => Math.min(least, bar[0]), Infinity);
  const end = bars.reduce((most, bar) => Math.max(most, bar[1]), 0);
  const phases = [];
  for (const phase of PHASES) {
    const groups = panel.groups.filter((group) => group.legend === phase);
    const own = barsOf(groups, owner);
    if (own.length) phases.push(`${phase} ${duration(totalSeconds(own))}`);
  }
  const whole = `${duration(end - start)}, ${interval(start, end)}`;
  return `${panel.partitions[owner]} took ${whole}: ${phases.join(", ")}`;
}
