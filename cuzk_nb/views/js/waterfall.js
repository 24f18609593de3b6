// The plot of a panel's bars, in which a click follows a partition.

import { barAt, barsInView } from "./bars.js";
import { addLegend, element } from "./dom.js";
import { Plot } from "./plot.js";
import { describeBar, describePartition } from "./words.js";

const HINT = "Click a bar to follow its partition. Drag to zoom in, and double-click to zoom out.";
// These margins are the figure's borders in figures.py.
const LANES = "position:absolute;left:0;right:40px;top:6px;pointer-events:none";
const LABEL = "overflow:hidden;white-space:nowrap;text-overflow:ellipsis;font-size:11px";

export class Waterfall extends Plot {
  constructor(parent, axis) {
    super(parent, axis);
    this.box.className = "cuzk-waterfall";
    this.lanes = element(this.area, LANES);
    this.story = element(this.box, "overflow-wrap:anywhere;margin:2px 0");
    this.story.className = "cuzk-followed";
    this.story.after(this.caption); // Above the plot it would run into the overview's legend.
    this.box.style.marginBottom = "8px";
    this.followedName = null; // A partition's index may change while a run goes on.
  }

  show(panel) {
    this.panel = panel;
    this.figure.frame_height = panel.height;
    this.caption.replaceChildren();
    for (const family of new Set(panel.groups.map((group) => group.family))) {
      const groups = panel.groups.filter((group) => group.family === family);
      addLegend(this.caption, family, groups);
    }
    this.lanes.replaceChildren();
    for (const { name, top, height, rows } of panel.lanes) {
      const place = `position:absolute;left:0;right:0;top:${top - 2}px;height:${height + 3}px`;
      const band = element(this.lanes, `${place};border-bottom:1px solid #8882`);
      band.className = "cuzk-lane";
      const look = rows ? "width:90px;text-align:right" : "font-weight:bold";
      element(band, `${LABEL};${look};line-height:${height + 3}px`, name);
    }
  }

  draw(view) {
    const { panel } = this;
    const followed = panel.partitions.indexOf(this.followedName);
    const { rectangles, isExact, outlined } = barsInView(panel, view, followed, view.ink);
    const column = (name, convert = (value) => value) => rectangles.map((x) => convert(x[name]));
    const toX = (time) => view.scale * time;
    const toY = (pixels) => 1 - pixels / panel.height;
    this.source.data = {
      left: column("left", toX),
      right: column("right", toX),
      top: column("top", toY),
      bottom: column("bottom", toY),
      colour: column("colour"),
      alpha: column("alpha"),
      edge: column("edge"),
    };
    this.story.textContent = followed < 0 ? HINT : describePartition(panel, followed);
    this.story.style.opacity = followed < 0 ? 0.65 : 1;
    this.box.dataset.outlined = outlined;
    return isExact;
  }

  describe({ time, y }) {
    const found = barAt(this.panel, this.view, time, y);
    return found ? describeBar(this.panel, found.group, found.bar) : [];
  }

  // Each click on a bar follows the next of its partitions, and after the last one none.
  clicked({ time, y }, count) {
    if (count === 2) {
      this.followedName = this.followedBefore; // A double-click only zooms out.
    } else {
      const owners = barAt(this.panel, this.view, time, y)?.bar[3] ?? [];
      const names = owners.map((owner) => this.panel.partitions[owner]);
      this.followedBefore = this.followedName;
      this.followedName = names[names.indexOf(this.followedName) + 1] ?? null;
    }
    this.axis.redrawSoon();
  }
}
