// Draws panels (panel.py) into Bokeh figures (figures.py), in a widget or in a page of its own.
// Every text that comes from a run or a log goes in through textContent or Bokeh's own escaping.

const MOST_BARS = 4000; // beyond this, the bars in view are joined; zooming in parts them again
const LANE_PIXELS = 20;

async function unpack(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

// A private copy, so that it cannot clash with another Bokeh on the page.
function load(bytes) {
  const loaded = (globalThis.cuzkToolkits ??= {});
  return (loaded[bytes.byteLength] ??= unpack(bytes).then((toolkit) => {
    const root = {};
    new Function(toolkit.bokeh).call(root);
    root.Bokeh.set_log_level("warn");
    return { ...toolkit, Bokeh: root.Bokeh };
  }));
}

function element(parent, tag, style = "", text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.style.cssText = style;
  child.textContent = text;
  return child;
}

function duration(seconds) {
  return seconds >= 1 ? `${seconds.toFixed(2)} s` : `${(1e3 * seconds).toPrecision(3)} ms`;
}

function eachBarInView(group, from, to, visit) {
  group.start.forEach((start, i) => start <= to && group.end[i] >= from && visit(i));
}

function exactBars(panel, from, to, add) {
  for (const group of panel.groups) {
    eachBarInView(group, from, to, (i) => {
      const seconds = group.end[i] - group.start[i];
      const [bytes, partition] = [group.bytes?.[i], group.partition?.[i]];
      const rate =
        bytes && seconds
          ? `, ${(bytes / 2 ** 20).toPrecision(3)} MiB at ${(bytes / seconds / 1e9).toFixed(1)} GB/s`
          : "";
      const whose =
        panel.jobs[group.job?.[i] ?? 0] + (partition == null ? "" : `, partition ${partition}`);
      add(group, group.start[i], group.end[i], 1, whose || "the device", duration(seconds) + rate);
    });
  }
}

// One bar for each lane, colour and step of time: the more of the step it covers, the more opaque.
function joinedBars(panel, from, to, add) {
  const looks = new Map();
  for (const group of panel.groups) {
    const look = group.lane + group.colour;
    looks.set(look, [...(looks.get(look) ?? []), group]);
  }
  const steps = Math.max(20, Math.floor(MOST_BARS / 2 / looks.size));
  const width = (to - from) / steps;
  for (const groups of looks.values()) {
    const covered = new Float64Array(steps);
    for (const group of groups) {
      eachBarInView(group, from, to, (i) => {
        const [first, last] = [(group.start[i] - from) / width, (group.end[i] - from) / width];
        for (let step = Math.max(0, Math.floor(first)); step < Math.min(steps, last); step++) {
          covered[step] += Math.min(last, step + 1) - Math.max(first, step);
        }
      });
    }
    const look = { ...groups[0], what: groups.length > 1 ? groups[0].legend : groups[0].what };
    // Alone in its lane a small share is made easier to see. Among others that would tint them.
    const alone = panel.groups.every((g) => g.lane !== look.lane || g.colour === look.colour);
    covered.forEach((share, step) => {
      const [start, alpha] = [from + step * width, Math.min(1, alone ? Math.sqrt(share) : share)];
      if (share)
        add(look, start, start + width, alpha, "several; zoom in", duration(share * width));
    });
  }
}

class Plot {
  static async embed(toolkit, item, parent) {
    const plot = new Plot();
    plot.box = element(parent, "div");
    plot.caption = element(
      plot.box,
      "div",
      "display:flex;flex-wrap:wrap;gap:0 12px;font-size:12px;margin-top:4px",
    );
    plot.views = await toolkit.Bokeh.embed.embed_item(
      structuredClone(item),
      element(plot.box, "div"),
    );
    const doc = plot.views.roots[0].model.document;
    [plot.figure, plot.source] = ["plot", "data"].map((name) => doc.get_model_by_name(name));
    return plot;
  }

  label(title, entries) {
    this.caption.replaceChildren();
    if (title) element(this.caption, "b", "", title);
    for (const [legend, colour] of new Map(entries.map((entry) => [entry.legend, entry.colour]))) {
      const item = element(this.caption, "span", "white-space:nowrap");
      element(
        item,
        "span",
        `display:inline-block;width:10px;height:10px;margin-right:4px;background:${colour}`,
      );
      item.append(legend);
    }
  }

  paint(colour) {
    for (const axis of [...this.figure.below, ...this.figure.left]) {
      axis.setv({ major_label_text_color: colour, axis_label_text_color: colour });
    }
  }
}

class PanelView {
  constructor(toolkit, parent) {
    this.toolkit = toolkit;
    this.box = element(
      parent,
      "div",
      "flex:1 1 440px;min-width:0;display:flex;flex-direction:column",
    );
    this.box.className = "cuzk-panel";
    this.title = element(this.box, "div", "font-weight:bold;overflow-wrap:anywhere");
    this.plots = new Map();
    this.zoomed = false;
  }

  async embed(name) {
    const item = name ? this.toolkit.counter : this.toolkit.waterfall;
    const plot = await Plot.embed(this.toolkit, item, this.box);
    const range = plot.figure.x_range;
    range.change.connect(() => this.moved(range));
    this.plots.set(name, plot);
  }

  async show(panel) {
    const restarted =
      !this.panel || panel.end < this.panel.end || panel.end < 2 !== this.panel.end < 2;
    this.title.textContent = panel.title;
    const scale = panel.end < 2 ? 1e3 : 1;
    const names = [...(panel.lanes.length ? [""] : []), ...Object.keys(panel.counters)];
    await Promise.all(names.filter((x) => !this.plots.has(x)).map((x) => this.embed(x)));
    const used = names.map((name) => this.plots.get(name));
    if (panel.lanes.length) {
      const plot = this.plots.get("");
      plot.label("", panel.groups);
      plot.source.clear();
      plot.figure.y_range.factors = [...panel.lanes].reverse();
      plot.figure.frame_height = LANE_PIXELS * panel.lanes.length;
    }
    for (const [title, lines] of Object.entries(panel.counters)) {
      const plot = this.plots.get(title);
      plot.label(title, lines);
      plot.source.data = {
        xs: lines.map((line) =>
          line.time.flatMap((time, i) => [scale * time, scale * (line.time[i + 1] ?? time)]),
        ),
        ys: lines.map((line) => line.value.flatMap((value) => [value, value])),
        colour: lines.map((line) => line.colour),
        legend: lines.map((line) => line.legend),
      };
    }
    Object.assign(this, { panel, scale });
    for (const plot of this.plots.values()) {
      plot.box.style.cssText = used.includes(plot)
        ? `order:${used.indexOf(plot) + 1}`
        : "display:none";
      const timed = plot === used.at(-1) || plot === this.plots.get("");
      plot.figure.below[0].setv({
        visible: timed,
        axis_label: scale === 1 ? "seconds" : "milliseconds",
      });
    }
    this.whole = {
      start: scale * panel.start,
      end: scale * Math.max(panel.end, panel.start + 1e-6),
    };
    if (restarted) this.zoomed = false;
    this.view(this.zoomed ? this.range : this.whole);
    this.box.dataset.bars = panel.groups.reduce((total, group) => total + group.start.length, 0);
  }

  moved({ start, end }) {
    if (this.moving || !this.whole) return;
    this.zoomed = start !== this.whole.start || end !== this.whole.end;
    this.view({ start, end });
  }

  view(range) {
    [this.range, this.moving] = [range, true];
    for (const plot of this.plots.values()) {
      plot.figure.x_range.setv({
        ...range,
        reset_start: this.whole.start,
        reset_end: this.whole.end,
      });
    }
    this.moving = false;
    if (!this.panel.lanes.length) return;

    const [from, to] = [range.start / this.scale, range.end / this.scale];
    let inView = 0;
    for (const group of this.panel.groups) eachBarInView(group, from, to, () => inView++);
    const data = {
      lane: [],
      start: [],
      end: [],
      height: [],
      colour: [],
      alpha: [],
      what: [],
      whose: [],
      took: [],
    };
    const add = ({ lane, height, colour, what }, start, end, alpha, whose, took) => {
      const row = {
        lane,
        start: this.scale * start,
        end: this.scale * end,
        height,
        colour,
        alpha,
        what,
        whose,
        took,
      };
      for (const column in data) data[column].push(row[column]);
    };
    (inView > MOST_BARS ? joinedBars : exactBars)(this.panel, from, to, add);
    this.plots.get("").source.data = data;
    this.box.dataset.detail = inView > MOST_BARS ? "joined" : "full";
  }
}

// Returns `update`, which takes packed {panels, words}, and `close`.
export function mount(parent, packedToolkit) {
  const box = element(parent, "div", "width:100%");
  box.className = "tex2jax_ignore mathjax_ignore";
  const row = element(box, "div", "display:flex;flex-wrap:wrap;gap:12px");
  const words = element(
    box,
    "pre",
    "white-space:pre-wrap;word-break:normal;overflow-wrap:anywhere;margin:8px 0;font-size:12px;color:inherit",
  );
  const views = [];
  const plots = () => views.flatMap((view) => [...view.plots.values()]);
  const paint = () => plots().forEach((plot) => plot.paint(getComputedStyle(box).color));
  const following = setInterval(paint, 500); // No event tells of every front end's change of theme.
  let [latest, closed, drawing] = [null, false, Promise.resolve()];

  async function draw(packed) {
    while (!box.isConnected && !closed) await new Promise((resume) => setTimeout(resume, 30));
    if (packed !== latest || closed) return; // A newer one is waiting.
    const [toolkit, frame] = await Promise.all([load(packedToolkit), unpack(packed)]);
    while (views.length < frame.panels.length) views.push(new PanelView(toolkit, row));
    for (const [i, panel] of frame.panels.entries()) await views[i].show(panel);
    words.textContent = frame.words;
    paint();
  }

  return {
    update(packed) {
      latest = packed;
      return (drawing = drawing.then(() => draw(packed)).catch(console.error));
    },
    close() {
      closed = true;
      clearInterval(following);
      plots().forEach((plot) => plot.views.clear());
    },
  };
}

export default {
  render({ model, el }) {
    el.style.color = "var(--jp-content-font-color1, inherit)";
    const plots = mount(el, model.get("toolkit"));
    const update = () => plots.update(model.get("frame"));
    model.on("change:frame", update);
    // The still copy is for when there is no kernel, so it hides while this view works.
    update().then(() => element(el, "style", "", `.${model.get("still")} { display: none }`));
    return () => {
      model.off("change:frame", update);
      plots.close();
    };
  },
};
