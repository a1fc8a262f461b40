import { toggle } from "../controls.js";
import { h, panel, verdict } from "../dom.js";
import { withRows } from "../editor.js";
import { grid, padCell, plainCell, rectangle, rowCell, rowColour, token } from "../grid.js";
import { markWrong, reading } from "../marks.js";
import { count, grouped, pythonList, range, sum } from "../numbers.js";

const MOST_NAMED_QUERIES = 16; // with more, a line is too thin for its label

const startOf = (lengths, row) => sum(lengths.slice(0, row));

// The concatenated tokens. `next` is the token that the loss asks each one to predict.
function tokensOf({ lengths, labels, restart, dropFirst }) {
  const tokens = lengths.flatMap((length, row) =>
    range(length).map((step) => ({ row, step, label: labels[row][step] })),
  );
  return tokens.map((each, column) => {
    const after = tokens[column + 1];
    const next = dropFirst && after?.step === 0 ? undefined : after;
    return { ...each, column, position: restart ? each.step : column, next };
  });
}

function concatenatedGrid(state, tokens) {
  const cell = (row, text, isWrong) =>
    isWrong ? markWrong(rowCell(state, row, text)) : rowCell(state, row, text);
  const cells = [
    tokens.map(({ row, step }) => token(state, row, step)),
    tokens.map(({ row, step, position }) => cell(row, position, position !== step)),
    tokens.map(({ row, next }) =>
      next ? cell(next.row, next.label, next.row !== row) : plainCell("–"),
    ),
  ];
  const table = grid("concatenated", cells, { left: ["ids", "position", "predicts"] });
  table.classList.add("vx-fields");
  return table;
}

// So many neighbouring keys of one kind. A line of runs stays quick to draw for any batch.
const run = (kind, keys, style = "") =>
  keys > 0 && h(`span.run.${kind}`, { style: `--keys: ${keys}; ${style}` });

function square(name, lines) {
  const drawn = lines.map(([label, ...runs]) =>
    h("div.query", {}, h("span.query-name.mono", {}, label), h("div.keys", {}, runs)),
  );
  return h("div", { role: "img", "aria-label": name }, drawn);
}

function paddedSquare(state, row, width) {
  const length = state.lengths[row];
  const lines = range(width).map((query) =>
    query < length
      ? [
          state.labels[row][query],
          run("own", query + 1, rowColour(state, row)),
          run("hidden", length - query - 1),
          run("pad", width - length),
        ]
      : ["pad", run("pad", width)],
  );
  return square(`Row ${row} sees itself. ${width ** 2 - length ** 2} scores are padding.`, lines);
}

function concatenatedSquare(state, tokens) {
  const lines = tokens.map(({ row, step, column, label }) => [
    label,
    run(state.block ? "hidden" : "leak", column - step),
    run("own", step + 1, rowColour(state, row)),
    run("hidden", tokens.length - column - 1),
  ]);
  const leaks = state.block ? 0 : sum(tokens.map(({ step, column }) => column - step));
  return square(`Scores that leak from another row: ${leaks}.`, lines);
}

function attention(state, tokens) {
  const { lengths } = state;
  const [rows, width, total] = [lengths.length, Math.max(...lengths), tokens.length];
  const squares = range(rows).map((row) => paddedSquare(state, row, width));
  const padded = `${rows} × ${width}² = ${count(rows * width ** 2, "score")}`;
  const blocks = grouped(sum(lengths.map((length) => length ** 2)));
  const key = (kind, text) => h("span.key", {}, run(kind, 1, rowColour(state, 0)), text);
  return h(
    `div.attention${total > MOST_NAMED_QUERIES ? ".crowded" : ""}`,
    { style: `--tokens: ${total}` },
    panel("padded attention", padded, h("div.squares", {}, squares)),
    panel(
      "concatenated attention",
      `${total}² = ${count(total ** 2, "score")}, ${blocks} within rows`,
      concatenatedSquare(state, tokens),
    ),
    h(
      "div.whole.caption.squares",
      {},
      "Queries down, keys across.",
      key("own", "sees its own row"),
      key("leak", "sees another row"),
      key("hidden", "masked"),
      key("pad", "padding"),
    ),
  );
}

function faultsOf({ lengths, labels, block, restart, dropFirst }, row) {
  const start = startOf(lengths, row);
  return [
    !block && start > 0 && `sees ${count(start, "token")} of other rows`,
    !restart && start > 0 && `starts at position ${start}`,
    !dropFirst && row + 1 < lengths.length && `wrongly predicts ${labels[row + 1][0]}`,
  ].filter(Boolean);
}

function outcome({ lengths }, faults) {
  const right = faults.filter((each) => each.length === 0).length;
  const score = h("b", {}, `Same as alone: ${right} of ${count(lengths.length, "row")}. `);
  if (lengths.length === 1)
    return verdict("plain", score, "That is luck: one row has no boundary.");
  return right < lengths.length
    ? verdict("bad", score, "No error is raised.")
    : verdict("good", score, "Nothing crosses a boundary.");
}

function draw(state) {
  const { lengths, block, restart, dropFirst } = state;
  const tokens = tokensOf(state);
  const faults = lengths.map((_, row) => faultsOf(state, row));
  const readings = faults.map((each, row) =>
    reading(row, each.length > 0, each.join("; ") || "as alone"),
  );
  const padded = rectangle(state, Math.max(...lengths), () => padCell("pad"));
  return {
    panels: [
      panel("padded", count(padded.flat().length, "place"), grid("padded", padded)),
      panel("concatenated", count(tokens.length, "place"), concatenatedGrid(state, tokens)),
      attention(state, tokens),
      h("div.whole", { role: "list", "aria-label": "concatenated rows" }, readings),
    ],
    says: outcome(state, faults),
    code: [
      "import torch",
      "",
      `lengths = torch.tensor(${pythonList(lengths)})`,
      `ids = torch.arange(${tokens.length})  # stand-in tokens`,
      "row = torch.repeat_interleave(lengths)",
      "steps = torch.cat([torch.arange(n) for n in lengths])",
      block
        ? "mask = (row[:, None] == row).tril()"
        : `mask = torch.ones(${tokens.length}, ${tokens.length}).bool().tril()`,
      `positions = ${restart ? "steps" : `torch.arange(${tokens.length})`}`,
      `labels = ${dropFirst ? "ids.masked_fill(steps == 0, -100)" : "ids"}  # the model shifts them`,
    ],
  };
}

export const render = withRows({
  hint: "Each switch stops one leak. A dashed cell differs from what the row gets alone.",
  presets: () => ({
    "One long row": [8, 1, 2],
    "Many short rows": [2, 1, 2, 2, 1, 2],
    "One row": [5],
  }),
  options: { block: false, restart: false, dropFirst: false },
  controls: (store) => [
    toggle(store, "block", "block mask"),
    toggle(store, "restart", "restart positions"),
    toggle(store, "dropFirst", "drop first labels"),
  ],
  draw,
});
