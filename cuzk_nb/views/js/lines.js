// Works out the part of a line (counters.py) that is in view. Zooming in brings back every point.

const MOST_POINTS = 1000;
const MOST_SWITCHES = 80; // An on-off line with more than these in view is drawn as this many means.

// The index of the last point at or before a time, or -1.
function indexAt(points, time) {
  let [low, high] = [0, points.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (points[middle][0] <= time) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

// The line's value at a time, or undefined before its start and after its end.
export function valueAt(points, time) {
  return time <= points.at(-1)?.[0] ? points[indexAt(points, time)]?.[1] : undefined;
}

// The levels that the line has between two times, each as [value, seconds].
function levelsBetween(points, from, to) {
  const levels = [];
  for (let i = indexAt(points, from); i + 1 < points.length && points[i][0] < to; i++) {
    const seconds = Math.min(to, points[i + 1][0]) - Math.max(from, points[i][0]);
    if (seconds > 0) levels.push([points[i][1], seconds]);
  }
  return levels;
}

function asOneLevel(levels) {
  const seconds = levels.reduce((total, level) => total + level[1], 0);
  const area = levels.reduce((total, level) => total + level[0] * level[1], 0);
  return seconds > 0 ? [[area / seconds, seconds]] : [];
}

// The highest value, the mean of those between, and the lowest, each for as long as it really
// lasted. So the line keeps its peaks, its mean, and its time at zero.
function asThreeLevels(levels) {
  const highest = levels.reduce((most, [value]) => Math.max(most, value), -Infinity);
  const lowest = levels.reduce((least, [value]) => Math.min(least, value), Infinity);
  return [
    levels.filter(([value]) => value === highest),
    levels.filter(([value]) => value < highest && value > lowest),
    levels.filter(([value]) => value < highest && value === lowest),
  ].flatMap(asOneLevel);
}

// Returns the points to draw between two times, and whether they are the line's own.
export function lineInView({ points, is_on_off: isOnOff }, viewStart, viewEnd) {
  const [from, to] = [Math.max(viewStart, points[0][0]), Math.min(viewEnd, points.at(-1)[0])];
  if (from > to) return { points: [], isExact: true };
  const [first, last] = [indexAt(points, from), indexAt(points, to)];
  let parts = Math.floor(MOST_POINTS / 3);
  if (last - first < (isOnOff ? MOST_SWITCHES : MOST_POINTS)) {
    // A gap far narrower than the line's stroke would look like a long one.
    const narrowest = (viewEnd - viewStart) / MOST_POINTS;
    const isTooBrief = ([time], i) => points[first + i + 2][0] - time < narrowest;
    if (!(isOnOff && points.slice(first + 1, last).some(isTooBrief))) {
      return { points: points.slice(first, last + 2), isExact: true };
    }
  } else if (isOnOff) {
    parts = MOST_SWITCHES;
  }
  const simplify = isOnOff ? asOneLevel : asThreeLevels;
  const edge = (part) => from + ((to - from) * part) / parts;
  const thinned = [];
  for (let part = 0; part < parts; part++) {
    let time = edge(part);
    for (const [value, seconds] of simplify(levelsBetween(points, time, edge(part + 1)))) {
      thinned.push([time, value]);
      time += seconds;
    }
  }
  return { points: [...thinned, [to, points[last][1]]], isExact: false };
}
