// A plot of lines, such as the utilisations or the queue's depth.

import { addLegend } from "./dom.js";
import { lineInView, valueAt } from "./lines.js";
import { Plot } from "./plot.js";
import { quantity } from "./words.js";

export class Counter extends Plot {
  // The height fits `allLines`, which are those of every panel, so that levels can be compared.
  show(title, lines, allLines) {
    Object.assign(this, { title, lines });
    this.box.className = "cuzk-counter";
    this.caption.replaceChildren();
    addLegend(this.caption, title, lines);
    const values = allLines.flatMap((line) => line.points.map((point) => point[1]));
    const least = title.endsWith("%") ? 100 : 0;
    this.highest = values.reduce((most, value) => Math.max(most, value), least) || 1;
  }

  draw({ start, end, scale }) {
    this.drawn = this.lines.map((line) => ({ ...line, ...lineInView(line, start, end) }));
    const steps = ({ points }) =>
      points.slice(1).flatMap(([next], i) => [points[i], [next, points[i][1]]]);
    const corners = this.drawn.map(steps);
    this.source.data = {
      xs: corners.map((line) => line.map(([time]) => scale * time)),
      ys: corners.map((line) => line.map(([, value]) => value)),
      colour: this.drawn.map((line) => line.colour),
      // The first line is wider, so that it still shows where another lies on it.
      width: this.drawn.map((_, i) => (i === 0 && this.drawn.length > 1 ? 3 : 1.5)),
    };
    const [bottom, top] = [-0.04 * this.highest, 1.08 * this.highest];
    this.figure.y_range.setv({ start: bottom, end: top, reset_start: bottom, reset_end: top });
    return this.drawn.every((line) => line.isExact);
  }

  describe({ time }) {
    const lines = [];
    for (const [i, drawn] of this.drawn.entries()) {
      const isMean = drawn.is_on_off && !drawn.isExact;
      const value = valueAt((isMean ? drawn : this.lines[i]).points, time);
      if (value === undefined) continue;
      lines.push(`${drawn.legend}: ${quantity(value)}${isMean ? " on average" : ""}`);
    }
    return lines.length ? [this.title, ...lines] : [];
  }
}
