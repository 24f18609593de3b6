// One Bokeh figure (figures.py) in the page, with a caption above it and a tooltip.

import { element } from "./dom.js";
import { unpack } from "./updates.js";

const CLICK_PIXELS = 4; // A pointer that moves further while it is down is dragging.
const TOOLTIP = `position:absolute;z-index:10;pointer-events:none;width:max-content;max-width:300px;
  padding:4px 8px;border-radius:3px;border:1px solid #888;background:#222;color:#fff;
  white-space:pre-line;overflow-wrap:anywhere`;

// Loads a private copy of BokehJS, so that it cannot clash with another Bokeh on the page.
export function loadToolkit(bytes) {
  globalThis.cuzkToolkits ??= {};
  globalThis.cuzkToolkits[bytes.byteLength] ??= unpack(bytes).then((toolkit) => {
    const root = {};
    new Function(toolkit.bokeh).call(root);
    root.Bokeh.set_log_level("warn");
    return { ...toolkit, Bokeh: root.Bokeh };
  });
  return globalThis.cuzkToolkits[bytes.byteLength];
}

// A subclass gives `draw(view)`, which returns whether it drew every detail, and `describe(point)`,
// which returns the lines of a tooltip. It may also give `clicked(point, count)`.
export class Plot {
  constructor(parent, axis) {
    this.axis = axis;
    this.box = element(parent, "font-size:12px;line-height:1.4;margin-top:4px");
    this.caption = element(this.box);
    this.area = element(this.box, "position:relative");
    this.tooltip = element(this.area, TOOLTIP);
    this.tooltip.className = "cuzk-tooltip";
    this.tooltip.hidden = true;
  }

  async embed(toolkit, item) {
    // A dozen figures in one go would hold up the page for seconds, and time out other widgets.
    await new Promise((resume) => setTimeout(resume));
    this.views = await toolkit.Bokeh.embed.embed_item(structuredClone(item), element(this.area));
    [this.figureView] = this.views.roots;
    const models = this.figureView.model.document;
    [this.figure, this.source] = ["plot", "data"].map((name) => models.get_model_by_name(name));
    this.figure.x_range.change.connect(() => {
      const { start, end } = this.figure.x_range;
      if (!this.isRedrawing) this.axis.zoom(start / this.axis.scale, end / this.axis.scale);
    });
    this.figure.properties.inner_width.change.connect(() => this.axis.redrawSoon());
    this.listenToPointer();
  }

  listenToPointer() {
    const listen = (name, listener) => this.area.addEventListener(name, listener, true);
    let pressed = null;
    listen("pointerdown", (event) => {
      pressed = event;
    });
    listen("pointermove", (event) => this.showTooltip(event.buttons ? null : this.pointAt(event)));
    listen("pointerleave", () => this.showTooltip(null));
    listen("click", (event) => {
      const point = this.pointAt(event);
      const moved = Math.hypot(event.clientX - pressed?.clientX, event.clientY - pressed?.clientY);
      if (point && moved < CLICK_PIXELS) this.clicked?.(point, event.detail);
    });
    listen("dblclick", (event) => this.pointAt(event) && this.axis.showWhole());
  }

  // The time under the pointer and its height in pixels from the top, or null outside the frame.
  pointAt({ clientX, clientY }) {
    const [area, frame] = [this.area.getBoundingClientRect(), this.figureView.frame.bbox];
    const [left, top] = [clientX - area.left, clientY - area.top];
    if (!this.view || !frame.contains(left, top)) return null;
    const { start, end } = this.view;
    const time = start + ((left - frame.left) / frame.width) * (end - start);
    return { time, y: top - frame.top, left, top };
  }

  showTooltip(point) {
    const lines = point ? this.describe(point) : [];
    this.tooltip.hidden = !lines.length;
    if (!lines.length) return;
    this.tooltip.textContent = lines.join("\n");
    const left = Math.min(point.left + 12, this.area.clientWidth - this.tooltip.offsetWidth);
    const above = point.top - this.tooltip.offsetHeight - 10;
    Object.assign(this.tooltip.style, { left: `${Math.max(0, left)}px`, top: `${above}px` });
  }

  redraw(ink, hasTimeAxis) {
    const { range, whole, scale } = this.axis;
    this.isRedrawing = true;
    this.figure.x_range.setv({
      start: scale * range.start,
      end: scale * range.end,
      reset_start: scale * whole.start,
      reset_end: scale * whole.end,
    });
    this.isRedrawing = false;
    const unit = scale === 1 ? "seconds" : "milliseconds";
    this.figure.below[0].setv({ visible: hasTimeAxis, axis_label: unit });
    for (const axis of [...this.figure.below, ...this.figure.left]) {
      axis.setv({ major_label_text_color: ink, axis_label_text_color: ink });
    }
    this.view = { ...range, scale, ink, pixels: Math.max(100, this.figureView.frame.bbox.width) };
    this.box.dataset.range = `${range.start} ${range.end}`;
    this.box.dataset.detail = this.draw(this.view) ? "full" : "joined";
  }

  close() {
    this.views?.clear();
  }
}
