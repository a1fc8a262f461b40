import { choice, slider, toggle } from "../controls.js";
import { h, mono, panel, verdict } from "../dom.js";
import { withRows } from "../editor.js";
import { grid, maskOf, padCell, plainCell, rowCell, tokenLabel } from "../grid.js";
import { pythonList, range } from "../numbers.js";

const CONVENTIONS = {
  keep: {
    reader: "scaled_dot_product_attention",
    withNoKey: "zeros",
    code: [
      "mask = keep",
      "output = nn.functional.scaled_dot_product_attention(x, x, x, attn_mask=mask)",
    ],
  },
  ignore: {
    reader: "MultiheadAttention",
    withNoKey: "NaN",
    code: [
      "mask = ~keep",
      "attention = nn.MultiheadAttention(8, num_heads=1, batch_first=True)",
      "output, weights = attention(x, x, x, attn_mask=mask)",
    ],
  },
};

function outcome(row, blind, { reader, withNoKey }) {
  if (blind.length === 0)
    return verdict(
      "good",
      `Every query of row ${row} sees at least one key, and none sees padding.`,
    );
  const which =
    blind.length === 1
      ? `Query ${blind} of row ${row} sees`
      : `Queries ${blind.join(", ")} of row ${row} see`;
  return verdict(
    "bad",
    h("b", {}, `${which} no key. `),
    mono(reader),
    ` gives ${withNoKey} there.`,
  );
}

function legend(state, [seen, hidden]) {
  const entry = (cell, text) => h("div.line.entry", {}, cell, text);
  return panel(
    "legend",
    "T is True, F is False",
    entry(rowCell(state, state.row, seen), "the query sees this key"),
    entry(padCell(hidden), "hidden: the key is padding"),
    state.causal && entry(plainCell(hidden), "hidden: the key comes later"),
  );
}

function draw(state) {
  const { lengths, row, causal, side, convention } = state;
  const width = Math.max(...lengths);
  const real = maskOf(lengths, width, side)[row];
  const names = real.map((isReal, step) =>
    isReal ? tokenLabel(state, row, step - real.indexOf(true)) : "pad",
  );
  const [seen, hidden] = convention === "keep" ? "TF" : "FT";
  const sees = (query, step) => real[step] && !(causal && step > query);
  const blind = range(width).filter((query) => !range(width).some((step) => sees(query, step)));
  const cells = range(width).map((query) =>
    range(width).map((step) => {
      if (sees(query, step)) return rowCell(state, row, seen);
      return real[step] ? plainCell(hidden) : padCell(hidden);
    }),
  );
  const left = names.map((name, query) =>
    blind.includes(query) ? h("b.bad", {}, `✗ ${name}`) : name,
  );
  const matrix = grid("mask", cells, { left, top: names });
  matrix.classList.add("vx-named");
  return {
    panels: [
      panel(`mask[${row}]`, "queries down, keys across", matrix),
      legend(state, [seen, hidden]),
    ],
    says: outcome(row, blind, CONVENTIONS[convention]),
    code: [
      "import torch",
      "from torch import nn",
      "",
      `lengths = torch.tensor(${pythonList(lengths)})`,
      `x = torch.randn(${lengths.length}, ${width}, 8)`,
      `real = torch.arange(${width})${side === "left" ? ".flip(0)" : ""} < lengths[:, None]`,
      `keep = real[:, None, :].expand(-1, ${width}, -1)${causal ? ".tril()" : ""}  # (B, queries, keys)`,
      ...CONVENTIONS[convention].code,
    ],
  };
}

const shortestRow = (lengths) => lengths.indexOf(Math.min(...lengths));

export const render = withRows({
  hint: "Each line is one query, and shows the keys it may see. Try causal with padding on the left.",
  presets: () => ({
    "Equal lengths": [4, 4, 4],
    "One long row": [8, 2, 3],
    "An empty row": [4, 0, 3],
  }),
  options: { row: null, causal: false, side: "right", convention: "keep" },
  settle: ({ row, lengths }) => ({
    row: Math.min(row ?? shortestRow(lengths), lengths.length - 1),
  }),
  controls: (store) => [
    slider(store, "row", "row", (state) => range(state.lengths.length)),
    toggle(store, "causal", "causal"),
    choice(store, "side", "padding side", { right: "right", left: "left" }),
    choice(store, "convention", "convention", {
      "True = keep (scaled_dot_product_attention)": "keep",
      "True = ignore (MultiheadAttention)": "ignore",
    }),
  ],
  draw,
});
