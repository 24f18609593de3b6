// Shows a frame (timelines.py): its panels side by side on one axis of time, and tables below.

import { Counter } from "./counter.js";
import { element, showHtml } from "./dom.js";
import { loadToolkit } from "./plot.js";
import { Waterfall } from "./waterfall.js";

// The columns are equally wide, so that a second is equally long in each.
const GRID =
  "display:grid;grid-template-columns:repeat(auto-fit,minmax(min(440px,100%),1fr));gap:12px";

// Panels that are side by side start their overviews, their bars and their lines at equal heights.
const PANEL = "min-width:0;display:grid;grid-row:span 3;grid-template:subgrid/100%;gap:0";

// The time that every plot shows: the whole of it, or the part that the user has zoomed into.
class TimeAxis {
  constructor(redraw) {
    Object.assign(this, { redraw, whole: { start: 0, end: 1 }, scale: 1, zoomed: null });
  }

  get range() {
    return this.zoomed ?? this.whole;
  }

  cover(panels) {
    const start = Math.min(...panels.map((panel) => panel.start));
    const end = Math.max(start + 1e-6, ...panels.map((panel) => panel.end));
    if (end < this.whole.end) this.zoomed = null; // Another run has begun.
    Object.assign(this, { whole: { start, end }, scale: end < 2 ? 1e3 : 1 });
  }

  zoom(start, end) {
    const slack = 1e-9 * this.whole.end;
    const isWhole = start <= this.whole.start + slack && end >= this.whole.end - slack;
    if (start < end) this.zoomed = isWhole ? null : { start, end };
    this.redrawSoon();
  }

  showWhole() {
    this.zoom(this.whole.start, this.whole.end);
  }

  redrawSoon() {
    cancelAnimationFrame(this.request);
    this.request = requestAnimationFrame(this.redraw);
  }
}

class PanelView {
  constructor(parent, toolkit, axis) {
    Object.assign(this, { toolkit, axis, plots: new Map(), shown: [] });
    this.box = element(parent, PANEL);
    this.box.className = "cuzk-panel";
    [this.overview, this.bars] = [element(this.box), element(this.box)];
    this.lines = element(this.box, "display:flex;flex-direction:column");
  }

  // The plot with this title, which is made at first use. The waterfall's title is empty.
  async plot(title) {
    if (!this.plots.has(title)) {
      const plot = title ? new Counter(this.lines, this.axis) : new Waterfall(this.bars, this.axis);
      this.plots.set(title, plot);
      await plot.embed(this.toolkit, title ? this.toolkit.counter : this.toolkit.waterfall);
    }
    return this.plots.get(title);
  }

  async show(panel, allPanels) {
    const titles = [...(panel.lanes.length ? [""] : []), ...Object.keys(panel.counters)];
    this.shown = await Promise.all(titles.map((title) => this.plot(title)));
    showHtml(this.overview, panel.overview);
    for (const [title, plot] of this.plots) {
      plot.box.style.display = titles.includes(title) ? "" : "none";
      plot.box.style.order = titles.indexOf(title) + 1;
      const allLines = allPanels.flatMap((other) => other.counters[title] ?? []);
      if (title in panel.counters) plot.show(title, panel.counters[title], allLines);
      else if (titles.includes(title)) plot.show(panel);
    }
    this.box.dataset.bars = panel.groups.reduce((total, group) => total + group.bars.length, 0);
  }

  redraw(ink) {
    for (const plot of this.shown) {
      plot.redraw(ink, plot instanceof Waterfall || plot === this.shown.at(-1));
    }
  }

  close() {
    for (const plot of this.plots.values()) plot.close();
    this.box.remove();
  }
}

// Returns `show`, which takes a frame and gives a promise of its being drawn, and `close`.
export function mount(parent, packedToolkit) {
  const box = element(parent, "width:100%");
  box.className = "cuzk-board tex2jax_ignore mathjax_ignore";
  const [grid, details] = [element(box, GRID), element(box)];
  const views = [];
  let [latest, ink, isClosed, drawing] = [null, null, false, Promise.resolve()];

  function redraw() {
    ink = getComputedStyle(box).color || ink;
    for (const view of views) view.redraw(ink);
  }

  const axis = new TimeAxis(redraw);
  // No event tells of every front end's change of theme.
  const watchingTheme = setInterval(() => {
    if (box.isConnected && getComputedStyle(box).color !== ink) redraw();
  }, 500);

  async function draw(frame) {
    const toolkit = await loadToolkit(packedToolkit);
    while (!box.isConnected && !isClosed) await new Promise((resume) => setTimeout(resume, 30));
    if (frame !== latest || isClosed) return; // A newer one is waiting.
    while (views.length < frame.panels.length) views.push(new PanelView(grid, toolkit, axis));
    while (views.length > frame.panels.length) views.pop().close();
    for (const [i, panel] of frame.panels.entries()) await views[i].show(panel, frame.panels);
    showHtml(details, frame.details);
    if (views.length) axis.cover(frame.panels);
    redraw();
  }

  return {
    show(frame) {
      latest = frame;
      drawing = drawing.then(() => draw(frame)).catch(console.error);
      return drawing;
    },
    close() {
      isClosed = true;
      clearInterval(watchingTheme);
      while (views.length) views.pop().close();
    },
  };
}
