"use strict";
// The address holds the whole view, by names and not positions, so a link outlives a rebuilt board.
const view = () => new URLSearchParams(location.hash.slice(1));
const painters = [];

function change(settings) {
  const next = view();
  for (const [key, value] of Object.entries(settings)) next.set(key, value);
  location.hash = next;
  paint();
}

function paint() {
  for (const painter of painters) painter(view());
}

for (const table of document.querySelectorAll("table[data-key]")) {
  const body = table.tBodies[0], rows = [...body.rows], buttons = [...table.querySelectorAll("thead button")];
  const key = `sort ${table.dataset.key}`;
  const value = (button, row) =>
    button.dataset.by === "rank" ? rows.indexOf(row)
    : button.dataset.by ? row.querySelector(".model").textContent
    : row.cells[button.parentNode.cellIndex].dataset.v;
  for (const button of buttons) {
    const [first, second] = button.dataset.by ? ["up", "down"] : ["down", "up"];
    button.onclick = () => change({ [key]: `${button.textContent} ${button.dataset.order === first ? second : first}` });
  }
  painters.push((settings) => {
    const [, name, order = "up"] = /^(.*) (up|down)$/.exec(settings.get(key)) ?? [];
    const chosen = buttons.find((button) => button.textContent === name) ?? buttons[0];
    for (const button of buttons) {
      button.dataset.order = button === chosen ? order : "";
      button.parentNode.ariaSort = null;
    }
    chosen.parentNode.ariaSort = order === "up" ? "ascending" : "descending";
    const compare = chosen.dataset.by === "model" ? (a, b) => a.localeCompare(b) : (a, b) => a - b;
    // Unranked runs stay below the ranked ones, and rows without a value last, in either order.
    const group = (row) => 2 * row.classList.contains("unranked") + (value(chosen, row) === undefined);
    const sign = order === "up" ? 1 : -1;
    body.append(...[...rows].sort((a, b) => group(a) - group(b) || sign * compare(value(chosen, a), value(chosen, b)) || 0));
  });
}

const signed = (tenths) => (tenths < 0 ? "-" : "+") + (Math.abs(tenths) / 10).toFixed(1);
const range = (ends) => [...ends].sort((a, b) => a - b).map(signed).join(" to ");
const add = (parent, tag, settings) => parent.appendChild(Object.assign(document.createElement(tag), settings));

for (const pair of document.querySelectorAll(".pair")) {
  const { names, changes, bounds } = JSON.parse(pair.querySelector("script").textContent);
  const selects = [...pair.querySelectorAll("select")], body = pair.querySelector("tbody");
  const keys = ["model", "minus"].map((word) => `${word} ${pair.dataset.key}`);
  for (const select of selects) select.onchange = () => change({ [keys[0]]: selects[0].value, [keys[1]]: selects[1].value });
  painters.push((settings) => {
    const [a, b] = selects.map((select, at) => {
      const found = [...select.options].findIndex((option) => option.value === settings.get(keys[at]));
      return (select.selectedIndex = found < 0 ? at : found);
    });
    body.replaceChildren();
    if (a === b) return add(body.insertRow(), "td", { colSpan: 3, textContent: "Choose two different models." });
    const key = [Math.min(a, b), Math.max(a, b)].join(), sign = a > b ? 1 : -1;
    const reach = Math.max(100, ...changes[key].flat().map(Math.abs)), place = (tenths) => 50 + (50 * tenths) / reach;
    changes[key].forEach((found, at) => {
      const row = body.insertRow(), [value, low, high, clear] = (found || []).map((tenths) => sign * tenths);
      add(row, "th", { className: "who", scope: "row", textContent: names[at] });
      const cell = add(row, "td", { textContent: found.length ? signed(value) : "" });
      add(cell, "small", { textContent: found.length ? range([low, high]) : found ? "too few items" : "no shared answer" });
      if (bounds[key]?.[at]) add(cell, "small", { textContent: `${range(bounds[key][at].map((end) => sign * end))} with errors` });
      const bar = add(add(row, "td", { className: "range" }), "div", { className: clear > 0 ? "better" : clear < 0 ? "worse" : "" });
      if (!found.length) return;
      add(bar, "b", { style: `left:${place(Math.min(low, high))}%;right:${100 - place(Math.max(low, high))}%` });
      add(bar, "i", { style: `left:${place(value)}%` });
    });
  });
}

addEventListener("hashchange", paint);
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((part) => (part.open = true)));
paint();
// A sort that came in the address must be in sight.
for (const table of document.querySelectorAll("details table")) table.closest("details").open ||= view().has(`sort ${table.dataset.key}`);
