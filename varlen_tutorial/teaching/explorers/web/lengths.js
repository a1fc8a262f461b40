// Reading and checking the lengths that a reader asks for. A RangeError carries the message for them.
import { sum } from "./numbers.js";

// Takes 3,2,1 and 3 2 1, and what Python prints: [3, 2, 1], (3, 2, 1) or tensor([3, 2, 1]).
export function parseLengths(text) {
  const plain = text.normalize("NFKC").trim();
  const inner = plain.replace(/^(?:(?:[\w.]*(?:tensor|array))?\(\s*)?\[?|\]?\s*\)?$/g, "");
  if (/(^|[,;])\s*[,;]/.test(inner)) throw new RangeError("A length is missing before a comma.");
  const words = inner.split(/[\s,;]+/).filter(Boolean);
  const wrong = words.find((word) => !/^[+-]?\d+$/.test(word));
  if (wrong) throw new RangeError(`“${wrong.slice(0, 20)}” is not a whole number. Try 3, 2, 1.`);
  return words.map(Number);
}

export function checkLengths(lengths, { rows, shortest, longest }) {
  const refuse = (message) => {
    throw new RangeError(message);
  };
  if (lengths.length === 0) refuse("A batch needs at least one row. Try 3, 2, 1.");
  if (lengths.length > rows)
    refuse(`That is ${lengths.length} rows, and the limit here is ${rows}.`);
  lengths.forEach((length, row) => {
    const found = `Row ${row} cannot have length ${length}`;
    if (length < 0) refuse(`${found}: a length is never negative.`);
    if (length < shortest) refuse(`${found}: torch cannot pack an empty row.`);
    if (length > longest) refuse(`${found}: the limit here is ${longest} steps.`);
  });
  if (sum(lengths) === 0) refuse("Every row would be empty, which leaves nothing to draw.");
  return lengths;
}
