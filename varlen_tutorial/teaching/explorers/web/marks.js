// Marking what differs from a row's run alone.
import { h } from "./dom.js";

export function markWrong(cell) {
  cell.classList.add("vx-wrong");
  cell.setAttribute("aria-label", `${cell.textContent}, wrong`);
  return cell;
}

// One item of a list that gives every row a tick or a cross.
export function reading(row, differs, text) {
  const mark = { role: "img", "aria-label": differs ? "differs" : "same as alone" };
  return h(
    `div.reading.${differs ? "bad" : "good"}`,
    { role: "listitem" },
    h("b", mark, differs ? "✗" : "✓"),
    h("span", {}, `row ${row}: ${text}`),
  );
}
