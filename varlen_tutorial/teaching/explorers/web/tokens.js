// The labels of the steps, and Python for rows that hold them. tokens.py has the same rules.
import { pythonList, range, sum } from "./numbers.js";

export function labelSteps({ lengths, tokens, firstNumber }) {
  let number = firstNumber;
  const invent = (row, step) =>
    firstNumber === null ? `${String.fromCharCode(97 + row)}${step}` : String(number++);
  return lengths.map((length, row) =>
    range(length).map((step) => tokens[row]?.[step] ?? invent(row, step)),
  );
}

// The numbers that the picture shows. A tensor cannot hold other labels, so 1, 2, 3 stand in.
export const rowNumbers = (state) =>
  state.firstNumber === null ? labelSteps({ ...state, tokens: [], firstNumber: 1 }) : state.labels;

export const standInNote = (state) => (state.firstNumber === null ? "  # stand-in tokens" : "");

export function rowsCode(state) {
  const numbers = rowNumbers(state).flat();
  const counted = String(numbers) === String(range(sum(state.lengths)).map((each) => each + 1));
  const all = counted ? "arange(1, sum(lengths) + 1)" : `tensor(${pythonList(numbers)})`;
  return [
    `lengths = ${pythonList(state.lengths)}`,
    `rows = torch.${all}.split(lengths)${standInNote(state)}`,
  ];
}
