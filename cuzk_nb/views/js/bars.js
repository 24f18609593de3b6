// Works out the rectangles for a panel's bars (panel.py), and which bar is under the pointer.
// A rectangle's left and right are in seconds, and its top and bottom in pixels from the top.

const EDGE = "#00000066"; // It parts a bar from its neighbour.
const LEAST_EDGED_PIXELS = 5;
const STEP_PIXELS = 3;
const MOST_JOINED_IN_A_LANE = 2000;
const REACH_PIXELS = 3;
const FADED = 0.2;

function rowSides(lane, row, inset) {
  const pitch = lane.height / lane.rows;
  const top = lane.top + row * pitch;
  const bottom = top + pitch - (pitch >= 4 ? 1 : 0);
  const margin = inset ? pitch / 4 : 0;
  return { top: top + margin, bottom: bottom - margin };
}

function exactRectangle(lane, { colour, inset }, [left, right, row], view) {
  const sides = rowSides(lane, row, inset);
  const width = ((right - left) / (view.end - view.start)) * view.pixels;
  const isEdged = !inset && Math.min(width, sides.bottom - sides.top) >= LEAST_EDGED_PIXELS;
  const margin = isEdged ? 0.5 : 0; // Half of the edge lies outside the rectangle.
  const [top, bottom] = [sides.top + margin, sides.bottom - margin];
  return { left, right, top, bottom, colour, edge: isEdged ? EDGE : null };
}

// Cuts the view into steps. In each, a group fills as much of a row's height as it has of the time.
function joinedRectangles(lane, groups, view) {
  const affordable = Math.max(20, MOST_JOINED_IN_A_LANE / lane.rows / groups.length);
  // Steps of whole pixels meet without a seam. Bokeh's pixels begin half of one to the left.
  const stepPixels = Math.max(STEP_PIXELS, Math.ceil(view.pixels / affordable));
  const pixel = (view.end - view.start) / view.pixels;
  const [steps, seconds] = [Math.ceil(view.pixels / stepPixels), stepPixels * pixel];
  const filled = [0, 1].map(() => new Float64Array(lane.rows * steps)); // Insets lie over the rest.
  const rectangles = [];
  for (const { bars, colour, inset } of groups) {
    const shares = new Float64Array(lane.rows * steps);
    for (const [start, end, row] of bars) {
      const [first, last] = [(start - view.start) / seconds, (end - view.start) / seconds];
      for (let step = Math.max(0, Math.floor(first)); step < Math.min(steps, last); step++) {
        shares[row * steps + step] += Math.min(last, step + 1) - Math.max(first, step);
      }
    }
    const below = filled[Number(inset)];
    for (const [cell, share] of shares.entries()) {
      if (!share) continue;
      const row = rowSides(lane, Math.floor(cell / steps), inset);
      const level = (part) => row.bottom - Math.min(1, part) * (row.bottom - row.top);
      const left = view.start + (cell % steps) * seconds - pixel / 2;
      const sides = { top: level(below[cell] + share), bottom: level(below[cell]) };
      rectangles.push({ left, right: left + seconds, ...sides, colour, edge: null });
      below[cell] += share;
    }
  }
  return rectangles;
}

// `view` has a start, an end and a width in pixels. A lane with more bars in view than that is
// joined. If `followed` is a partition's index, its wide bars are outlined in `ink`, and the
// other partitions' bars fade.
export function barsInView(panel, view, followed = -1, ink = null) {
  const isInView = ([start, end]) => start <= view.end && end >= view.start;
  const [rectangles, outlined] = [[], []];
  let isExact = true;
  for (const [index, lane] of panel.lanes.entries()) {
    const groups = panel.groups
      .filter((group) => group.lane === index)
      .map((group) => ({ ...group, bars: group.bars.filter(isInView) }));
    const exact = (isWanted) =>
      groups.flatMap((group) =>
        group.bars.filter(isWanted).map((bar) => exactRectangle(lane, group, bar, view)),
      );
    const isJoined = groups.reduce((count, group) => count + group.bars.length, 0) > view.pixels;
    isExact &&= !isJoined;
    for (const rectangle of isJoined ? joinedRectangles(lane, groups, view) : exact(() => true)) {
      rectangles.push(
        followed < 0 ? { ...rectangle, alpha: 1 } : { ...rectangle, alpha: FADED, edge: null },
      );
    }
    for (const rectangle of exact((bar) => bar[3].includes(followed))) {
      outlined.push({ ...rectangle, alpha: 1, edge: rectangle.edge ? ink : rectangle.colour });
    }
  }
  return { rectangles: rectangles.concat(outlined), isExact, outlined: outlined.length };
}

// The group and the bar at a time and a height, or else the nearest within reach, or else null.
export function barAt(panel, view, time, y) {
  let [found, nearest] = [null, (REACH_PIXELS * (view.end - view.start)) / view.pixels];
  for (const group of panel.groups) {
    const lane = panel.lanes[group.lane];
    const row = Math.floor(((y - lane.top) / lane.height) * lane.rows);
    const { top, bottom } = rowSides(lane, row, group.inset);
    if (row < 0 || row >= lane.rows || (group.inset && (y < top || y > bottom))) continue;
    for (const bar of group.bars) {
      const distance = Math.max(0, bar[0] - time, time - bar[1]);
      if (bar[2] === row && distance <= nearest) [found, nearest] = [{ group, bar }, distance];
    }
  }
  return found;
}
