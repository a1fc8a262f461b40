import { mono, panel, raised, verdict } from "../dom.js";
import { withRows } from "../editor.js";
import { grid, hole, rectangle } from "../grid.js";
import { count, pythonList, sum } from "../numbers.js";
import { rowNumbers, standInNote } from "../tokens.js";

function outcome(lengths) {
  const [expected] = lengths;
  const shape = mono(`(${lengths.length}, ${expected})`);
  const odd = lengths.findIndex((length) => length !== expected);
  if (odd < 0)
    return verdict(
      "good",
      "The rows fill the rectangle, so they make a tensor of shape ",
      shape,
      ".",
    );
  if (expected === 0) {
    return verdict(
      "bad",
      "Row 0 is empty, so torch looks no further. It returns shape ",
      shape,
      " and loses every token.",
    );
  }
  return verdict(
    "bad",
    `Row 0 has ${count(expected, "step")}, so torch expects that of every row. Row ${odd} is the first to differ.`,
    raised(`ValueError: expected sequence of length ${expected} at dim 1 (got ${lengths[odd]})`),
  );
}

function draw(state) {
  const { lengths } = state;
  const width = Math.max(...lengths);
  const places = lengths.length * width;
  const cells = rectangle(state, width, () => hole("?"));
  const contents = `${count(sum(lengths), "token")} and ${count(places - sum(lengths), "hole")}`;
  const rows = pythonList(rowNumbers(state).map(pythonList));
  return {
    panels: [
      panel("the rectangle", `${lengths.length} × ${width}: ${contents}`, grid("rectangle", cells)),
    ],
    says: outcome(lengths),
    code: ["import torch", "", `rows = ${rows}${standInNote(state)}`, "data = torch.tensor(rows)"],
  };
}

export const render = withRows({
  hint: "A tensor is a rectangle. Change the lengths until the rows fill one.",
  presets: () => ({
    "Equal lengths": [4, 4, 4],
    "One long row": [2, 2, 11, 2],
    "One step short": [5, 5, 5, 4],
  }),
  draw,
});
