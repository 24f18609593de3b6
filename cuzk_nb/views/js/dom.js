// Makes elements. A text from a run or a log goes in as textContent, so that it stays text.

export function element(parent, style = "", text = "") {
  const child = parent.appendChild(document.createElement("div"));
  child.style.cssText = style;
  child.textContent = text;
  return child;
}

const shownHtml = new WeakMap();

// The HTML comes from report.py, which has escaped it. If it is unchanged, a selection in it stays.
export function showHtml(box, html) {
  if (shownHtml.get(box) !== html) box.innerHTML = html;
  shownHtml.set(box, html);
}

// Adds a line that has a title, and a coloured square for each of the entries' legends.
export function addLegend(parent, title, entries) {
  const line = element(parent, "display:flex;flex-wrap:wrap;gap:0 10px");
  if (title) element(line, "font-weight:bold", title);
  for (const [legend, colour] of new Map(entries.map((entry) => [entry.legend, entry.colour]))) {
    const item = element(line, "overflow-wrap:anywhere");
    element(
      item,
      `display:inline-block;width:9px;height:9px;margin-right:4px;background:${colour}`,
    );
    item.append(legend);
  }
}
