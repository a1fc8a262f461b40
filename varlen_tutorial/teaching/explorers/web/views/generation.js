import { choice, slider } from "../controls.js";
import { button, h, mono, panel, verdict } from "../dom.js";
import { withRows } from "../editor.js";
import { grid, maskOf, padCell, rowCell } from "../grid.js";
import { markWrong, reading } from "../marks.js";
import { count, pythonList, range } from "../numbers.js";

const MOST_NEW_TOKENS = 4;

// A row's places, from left to right. `alone` is the position that a token has with no padding.
function placesOf(state, row) {
  const { lengths, side, generated, counted } = state;
  const prompt = maskOf(lengths, Math.max(...lengths), side)[row];
  const labels = [...state.labels[row], ...range(generated).map((step) => `+${step + 1}`)];
  let seen = 0;
  return [...prompt, ...range(generated).map(() => true)].map((real, column) => {
    const alone = real ? seen++ : null;
    const position = counted ? (alone ?? 0) : column;
    return { real, alone, position, label: labels[alone] ?? "pad", isNew: column >= prompt.length };
  });
}

// Why a row does not go on as it would alone, or null if it does.
function faultOf(places) {
  const endOfPrompt = places.findLast((place) => !place.isNew);
  if (!endOfPrompt.real) return "padding";
  return endOfPrompt.position === endOfPrompt.alone ? null : "position";
}

// `text(place)` fills a cell, and `isWrong(place, row)` marks it. The last column is ringed.
function batchPanel(state, rows, name, note, text, isWrong = () => false) {
  const cells = rows.map(({ places }, row) =>
    places.map((place, column) => {
      const cell = place.real ? rowCell(state, row, text(place)) : padCell(text(place));
      if (column === places.length - 1) cell.setAttribute("aria-current", true);
      return isWrong(place, row) ? markWrong(cell) : cell;
    }),
  );
  const table = grid(name, cells);
  if (name !== "ids") table.classList.add("vx-narrow");
  return panel(name, note, table);
}

function prediction(state, { places, fault }, row) {
  const { real, label, position, alone } = places.at(-1);
  const where = `${label} at position ${position}${position === alone ? "" : `, not ${alone}`}`;
  const text = !real
    ? `padding, not ${state.labels[row].at(-1)}`
    : `${where}${fault === "padding" ? "; +1 came from padding" : ""}`;
  return reading(row, fault !== null, text);
}

function outcome({ lengths, generated }, rows) {
  const faults = rows.map((row) => row.fault).filter(Boolean);
  const right = `${rows.length - faults.length} of ${count(rows.length, "row")}`;
  const score = h("b", {}, `Same as alone: ${right}. `);
  if (new Set(lengths).size === 1)
    return verdict("plain", score, "That is luck: no row is padded, so no setting matters.");
  if (faults.length === 0)
    return verdict("good", score, "Every row ends in a token, and counts from its own first one.");
  if (faults[0] === "position")
    return verdict(
      "bad",
      score,
      "Every row ends in a token, but ",
      mono("arange"),
      " counts the padding too. A model with learned positions sees a short row start late.",
    );
  return verdict(
    "bad",
    score,
    generated === 0
      ? "The last place of a short row is padding. The mask hides it from the other places, but its output is still the one that is read."
      : "A short row's first new token was predicted from padding, and the rest build on it. Its mask now has a hole.",
  );
}

function draw(state) {
  const { lengths, side, counted, generated } = state;
  const rows = lengths.map((_, row) => {
    const places = placesOf(state, row);
    return { places, fault: faultOf(places) };
  });
  const spoilt = (place, row) => place.isNew && rows[row].fault !== null;
  const shifted = (place) => place.real && place.position !== place.alone;
  const readings = rows.map((each, row) => prediction(state, each, row));
  const width = Math.max(...lengths);
  return {
    panels: [
      batchPanel(state, rows, "ids", "+ marks a new token", (place) => place.label, spoilt),
      batchPanel(state, rows, "mask", "1 at tokens", (place) => Number(place.real)),
      batchPanel(state, rows, "positions", "", (place) => place.position, shifted),
      h(
        "div.whole",
        {},
        panel(
          `token +${generated + 1}`,
          "is predicted from the last place, which is ringed",
          h("div", { role: "list", "aria-label": "predicted from" }, readings),
        ),
      ),
    ],
    says: outcome(state, rows),
    code: [
      "import torch",
      "",
      `lengths = torch.tensor(${pythonList(lengths)})`,
      `mask = (torch.arange(${width})${side === "left" ? ".flip(0)" : ""} < lengths[:, None]).long()`,
      `mask = torch.cat([mask, mask.new_ones(${lengths.length}, ${generated})], dim=1)  # ${count(generated, "new token")}`,
      counted
        ? "positions = (mask.cumsum(dim=1) - 1) * mask"
        : `positions = torch.arange(${width + generated}).expand_as(mask)`,
      "# logits = model(ids, attention_mask=mask, position_ids=positions).logits",
      "# next_ids = logits[:, -1].argmax(dim=-1)",
    ],
  };
}

function controls(store) {
  const move = (by) => () => store.set({ generated: store.state.generated + by });
  return [
    choice(store, "side", "padding side", { right: "right", left: "left" }),
    choice(store, "counted", "positions", { arange: false, counted: true }),
    h("div.buttons", {}, button("Previous", move(-1)), button("Next", move(1))),
    slider(store, "generated", "new tokens", () => range(MOST_NEW_TOKENS + 1)),
  ];
}

export const render = withRows({
  hint: "Each step reads the last place of every row, and adds a column. A dashed cell may differ from what the row gets alone.",
  presets: () => ({
    "Equal lengths": [4, 4, 4],
    "One long prompt": [2, 8, 1],
    "One step short": [5, 5, 4],
  }),
  options: { side: "right", counted: false, generated: 0 },
  settle: ({ generated }) => ({ generated: Math.max(0, Math.min(MOST_NEW_TOKENS, generated)) }),
  controls,
  draw,
});
