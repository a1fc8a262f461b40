// Python runs the real samplers and sends a summary of each epoch. This only draws them.
import { choice, slider } from "../controls.js";
import { h, panel, verdict } from "../dom.js";
import { mount } from "../frame.js";
import { count, grouped, percent, sum } from "../numbers.js";

const TALLEST_PIXELS = 56;
const BUCKET_IMPORT = "from varlen_tutorial import BucketBatchSampler, BucketLoader, pad";

const STRATEGIES = {
  Random: {
    setting: "batchSize",
    why: "One long row widens its whole batch.",
    code: (size) => [
      "import torch",
      "from torch.utils.data import BatchSampler, DataLoader, RandomSampler",
      "from varlen_tutorial import pad",
      "",
      "shuffled = RandomSampler(dataset, generator=torch.Generator().manual_seed(0))",
      `sampler = BatchSampler(shuffled, batch_size=${size}, drop_last=False)`,
      "loader = DataLoader(dataset, batch_sampler=sampler, collate_fn=pad)",
    ],
  },
  Bucketed: {
    setting: "batchSize",
    why: "Rows of similar length share a batch, but a batch of long rows is still large.",
    code: (size) => bucketCode(`batch_size=${size}`),
  },
  "Token budget": {
    setting: "budget",
    why: "Short rows come many to a batch and long rows few, so no batch is over the budget.",
    code: (budget) => bucketCode(`max_tokens=${budget}`),
  },
};

function bucketCode(argument) {
  return [
    BUCKET_IMPORT,
    "",
    `sampler = BucketBatchSampler(lengths, ${argument})`,
    "loader = BucketLoader(dataset, batch_sampler=sampler, collate_fn=pad)",
    "loader.set_epoch(0)  # before each epoch, with its number",
  ];
}

const epochOf = (state, name) => state.epochs[name][state[STRATEGIES[name].setting]];
const stopsOf = (name) => (state) => Object.keys(state.epochs[name]).map(Number);

// A batch arrives as [length, how many rows have it] pairs, longest first.
function measured(runs) {
  const rows = sum(runs.map(([, repeats]) => repeats));
  const tokens = sum(runs.map(([length, repeats]) => length * repeats));
  return { runs, rows, tokens, width: runs[0][0] };
}

function batchPicture({ runs, rows, tokens, width }, widest, tallest) {
  const outline = runs.map(([length, repeats]) => `H${length}v${repeats}`).join("");
  const box = { viewBox: `0 0 ${width} ${rows}`, preserveAspectRatio: "none", "aria-hidden": true };
  const size = `width: ${(100 * width) / widest}%; height: ${(TALLEST_PIXELS * rows) / tallest}px`;
  const drawing = h("svg.pad", { ...box, style: size }, h("path", { d: `M0 0${outline}H0z` }));
  const shape = h("b", {}, `${rows} × ${width} `);
  const text = h(
    "div",
    {},
    shape,
    h("div", {}, `${percent(rows * width - tokens, rows * width)} padding`),
  );
  return h("div.batch", { role: "listitem" }, text, h("div", {}, drawing));
}

function firstBatches(state) {
  const shown = (name) => epochOf(state, name).first.map(measured);
  // One scale of steps for all three, so that switching between them is a fair comparison.
  const widest = Math.max(
    ...Object.keys(STRATEGIES)
      .flatMap(shown)
      .map(({ width }) => width),
  );
  const batches = shown(state.strategy);
  const tallest = Math.max(...batches.map(({ rows }) => rows));
  const list = h(
    "div",
    { role: "list", "aria-label": "batches" },
    batches.map((batch) => batchPicture(batch, widest, tallest)),
  );
  return panel("the first batches", "rows × width, longest row on top; padding is hatched", list);
}

function comparison(state) {
  const line = (kind, role, [first, ...rest]) =>
    h(
      kind,
      { role: "row" },
      h("span", { role: role === "cell" ? "rowheader" : role }, first),
      rest.map((each) => h("span", { role }, each)),
    );
  const most = Math.max(...Object.keys(STRATEGIES).map((name) => epochOf(state, name).places));
  const lines = Object.keys(STRATEGIES).map((name) => {
    const { places, batches, largest } = epochOf(state, name);
    const tokens = h("div", { style: `width: ${(100 * state.tokens) / places}%` });
    const meter = h("div.meter.pad", { style: `width: ${(100 * places) / most}%` }, tokens);
    const cells = [
      name,
      [percent(places - state.tokens, places), meter],
      grouped(batches),
      grouped(largest),
    ];
    return line(name === state.strategy ? "div.totals.chosen" : "div.totals", "cell", cells);
  });
  const heads = line("div.totals.caption", "columnheader", [
    "strategy",
    "padding",
    "batches",
    "largest batch",
  ]);
  const table = h("div", { role: "table", "aria-label": "one epoch" }, heads, lines);
  return panel("one epoch", `${count(state.rows, "row")}, ${count(state.tokens, "token")}`, table);
}

function draw(state) {
  const { setting, why, code } = STRATEGIES[state.strategy];
  const { places } = epochOf(state, state.strategy);
  const share = h("b", {}, `${percent(places - state.tokens, places)} padding`);
  return {
    panels: [firstBatches(state), comparison(state)].map((each) => h("div.whole", {}, each)),
    says: verdict(
      "plain",
      share,
      `: the model works through ${count(places, "place")} an epoch. ${why}`,
    ),
    code: code(state[setting]),
  };
}

const view = {
  hint: "The same rows, batched three ways. Switch between them, then change the size of a batch.",
  options: { strategy: "Random", batchSize: 32, budget: null },
  settle(state) {
    const budgets = stopsOf("Token budget")(state);
    return { budget: budgets.includes(state.budget) ? state.budget : budgets[1] };
  },
  controls: (store) => [
    choice(
      store,
      "strategy",
      "batches",
      Object.fromEntries(Object.keys(STRATEGIES).map((name) => [name, name])),
    ),
    slider(store, "batchSize", "batch size", stopsOf("Random")),
    slider(store, "budget", "budget", stopsOf("Token budget"), { strategy: "Token budget" }),
  ],
  draw,
};

export function render({ model, el }) {
  const store = mount(el, model, view);
  const fromPython = () => store.set(model.get("_summary"));
  fromPython();
  model.on("change:_summary", fromPython);
}
