// Reading and checking the lengths that a reader asks for. A RangeError carries the message for them.
import { sum } from "./numbers.js";

// What comes along when lengths are copied from code, from its output or from a sentence.
const WRAPPINGS = [
  /\p{Cf}|#.*/gu, // invisible characters, and a comment
  /^\s*(>>>|(In|Out) ?\[\d+\]:)/,
  /^\s*[a-z_][\w.]*\s*[=:]/i, // lengths =
  /,\s*[a-z_]+\s*=\s*([\w.]+\([^()]*\)|[^,()[\]]+)/g, // , device='cuda:0'
  /(\.(to|cpu|cuda|long|int|tolist)\([^()]*\))+\s*$/,
  /^[\s`'"“‘]+|[\s`'"”’;]*((?<!\.)[.。]\s*)?$/g, // quotes, and a full stop
];
const BRACKETS = /^(([\w.]*(tensor|array|size|list|explorer))?\(\s*)?[[{【]?|[\]}】]?\s*\)?$/gi;
const ONE_NUMBER = /[\w.]*(?:tensor|int\d+)\(([^(),[\]]+)\)/g; // np.int64(5), as a list prints it

// Takes 3,2,1 and 3 2 1, and what Python prints, such as tensor([3, 2, 1], device='cuda:0').
export function parseLengths(text) {
  const plain = text.normalize("NFKC").replace(/[、،]/g, ",").replace(/−/g, "-");
  const bare = WRAPPINGS.reduce((rest, each) => rest.replace(each, ""), plain);
  const inner = bare.replace(ONE_NUMBER, "$1").replace(BRACKETS, "");
  if (/^\s*\[/.test(inner))
    throw new RangeError("That is a list of lists. Type the length of each row, as in 3, 2, 1.");
  if (/(^|[,;])\s*[,;]/.test(inner)) throw new RangeError("A length is missing before a comma.");
  const words = inner.split(/\sand\s|[\s,;]/).filter(Boolean);
  const wrong = words.find((word) => !/^[+-]?\d+(\.0?)?$/.test(word));
  if (wrong && /[()[\]*]/.test(inner))
    throw new RangeError("This box cannot run code. Type the lengths themselves, as in 3, 2, 1.");
  if (wrong) throw new RangeError(`“${wrong.slice(0, 20)}” is not a whole number. Try 3, 2, 1.`);
  return words.map(Number);
}

export function checkLengths(lengths, { rows, shortest, longest, whyNotEmpty }) {
  const refuse = (message) => {
    throw new RangeError(message);
  };
  if (lengths.length === 0) refuse("A batch needs at least one row. Try 3, 2, 1.");
  if (lengths.length > rows)
    refuse(`That is ${lengths.length} rows, and the limit here is ${rows}.`);
  lengths.forEach((length, row) => {
    const found = `Row ${row} cannot have length ${length}`;
    if (length < 0) refuse(`${found}: a length is never negative.`);
    if (length < shortest) refuse(`${found}: ${whyNotEmpty}.`);
    if (length > longest) refuse(`${found}: the limit here is ${longest} steps.`);
  });
  if (sum(lengths) === 0) refuse("Every row would be empty, which leaves nothing to draw.");
  return lengths;
}
