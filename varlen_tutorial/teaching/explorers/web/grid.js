import { h } from "./dom.js";
import { range } from "./numbers.js";

export const rowColour = (state, row) => `--fill: ${state.colours[row]}`;

export const tokenLabel = (state, row, step) => state.labels[row][step];

export function rowCell(state, row, text) {
  return h("span.cell.token", { style: rowColour(state, row), title: text }, text);
}

// `state.lit` names one token that stands out wherever it appears.
export function token(state, row, step) {
  const cell = rowCell(state, row, tokenLabel(state, row, step));
  if (state.lit?.row === row && state.lit.step === step) cell.setAttribute("aria-current", true);
  return cell;
}

export const padCell = (text) => h("span.cell.pad", {}, text);
export const hole = (text) => h("span.cell.hole", {}, text);
export const plainCell = (text) => h("span.cell.bare", {}, text);

// `cells` is a list of lines. `left` heads each line and `top` each column: by default, their indices.
export function grid(
  name,
  cells,
  { left = range(cells.length), top = range(cells[0].length) } = {},
) {
  const line = (...content) => h("div.line", { role: "row" }, content);
  const gap = (role) => h("span.index", { role });
  const heads = top.map((text) => h("span.head", { role: "columnheader" }, text));
  const lines = cells.map((each, index) => {
    for (const cell of each) cell.setAttribute("role", "cell");
    const heading = left ? h("span.index", { role: "rowheader" }, left[index]) : gap("none");
    return line(heading, each);
  });
  const first = line(gap(left ? "cell" : "none"), heads);
  return h("div", { role: "table", "aria-label": name }, first, lines);
}

export const vector = (name, cells) => grid(name, [cells], { left: null });

// The rows on a rectangle, with `filler()` in each place that has no token.
export function rectangle(state, width, filler, side = "right") {
  return state.lengths.map((length, row) => {
    const tokens = range(length).map((step) => token(state, row, step));
    const padding = range(width - length).map(filler);
    return side === "right" ? [...tokens, ...padding] : [...padding, ...tokens];
  });
}

export function maskOf(lengths, width, side = "right") {
  const isReal = (length, step) => (side === "right" ? step < length : step >= width - length);
  return lengths.map((length) => range(width).map((step) => isReal(length, step)));
}

export function maskGrid(state, width, side) {
  const cells = maskOf(state.lengths, width, side).map((line, row) =>
    line.map((real) => (real ? rowCell(state, row, "T") : padCell("F"))),
  );
  const mask = grid("mask", cells);
  mask.classList.add("vx-narrow");
  return mask;
}
