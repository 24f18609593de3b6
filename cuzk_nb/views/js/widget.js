// The entry point for anywidget. A saved page calls `mount` itself.

import { mount } from "./board.js";
import { Feed } from "./feed.js";

export default {
  render({ model, el }) {
    el.style.color = "var(--jp-content-font-color1, inherit)";
    const board = mount(el, model.get("toolkit"));
    const style = el.appendChild(document.createElement("style"));
    const feed = new Feed(model, async (frame) => {
      await board.show(frame);
      // The still copy is for when there is no kernel, so it hides once this view has plots. It may
      // never get any: anywidget drops a widget's messages if a busy page was slow to start it.
      if (frame.panels.length) style.textContent ||= `.${model.get("still")} { display: none }`;
    });
    return () => {
      feed.close();
      board.close();
    };
  },
};
