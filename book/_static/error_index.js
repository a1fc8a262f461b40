// The box on the error index page. The matching follows varlen_tutorial/diagnosis/errors step for
// step, with its regular expressions, and a browser test holds the two to the same answers.
(() => {
  "use strict";

  const byId = (id) => document.getElementById(id);
  const rules = JSON.parse(byId("error-rules").textContent);
  const pattern = (name, flags = "m") => new RegExp(rules.patterns[name], flags);
  const last = (name, text) => [...text.matchAll(pattern(name, "gm"))].at(-1);
  const shows = (source, text) => new RegExp(source).test(text);
  const squash = (text) => text.replace(new RegExp(rules.notCompared, "g"), "").toLowerCase();

  function withoutLauncher(text) {
    const launcher = last("launcher", text);
    const start = launcher && last("start", text.slice(0, launcher.index));
    return start ? text.slice(0, start.index) : text;
  }

  function withoutPytest(text) {
    const margin = pattern("pytest_margin");
    const lines = text.split("\n");
    const end = lines.findLastIndex((line) => margin.test(line)) + 1;
    if (!end) return text;
    let first = end - 1;
    while (first && margin.test(lines[first - 1])) first -= 1;
    const error = lines.slice(first, end).map((line) => line.replace(margin, ""));
    const kept = lines.slice(0, first).join("\n").match(pattern("pytest_kept", "gm")) ?? [];
    return [...kept, ...error].join("\n");
  }

  function frameSize(text) {
    const lines = text.trimEnd().split("\n");
    if (lines.length === 1) return last("error_name", text) ? 0 : text.length;
    const indented = " ".repeat(lines[0].length - lines[0].trimStart().length + 1);
    const numbered = pattern("numbered");
    let end = 1;
    while (end < lines.length && (lines[end].startsWith(indented) || numbered.test(lines[end]))) {
      end += 1;
    }
    return lines.slice(0, end).join("\n").length;
  }

  function framesIn(text) {
    text = text.replace(pattern("neighbour", "gm"), "").toLowerCase();
    text = text.replaceAll("\\", "/").replace(/\s+/g, "");
    const parts = text.split(pattern("earlier_error_end")).at(-1).split(pattern("frame_head"));
    const frames = [];
    for (let at = 1; at < parts.length; at += 2) {
      frames.push({ path: parts[at], code: parts[at + 1].slice(0, rules.codeLimit) });
    }
    return frames;
  }

  function finalError(text) {
    for (const [source, replacement] of rules.cleaning) {
      text = text.replace(new RegExp(source, "gm"), replacement);
    }
    text = withoutPytest(withoutLauncher(text));

    const frame = last("frame", text);
    const start = frame ? frame.index + frameSize(text.slice(frame.index)) : 0;
    let before = text.slice(0, start);
    text = text.slice(start);
    const name = frame ? pattern("error_name").exec(text) : last("error_name", text);
    if (name) {
      before += text.slice(0, name.index);
      text = text.slice(name.index + name[0].length).trimStart();
      [text] = text.split(pattern("message_end"), 1);
    }

    let message = squash(text);
    const limit = rules.messageLimit;
    if (message.length > 2 * limit) message = message.slice(0, limit) + message.slice(-limit);
    return { message, frames: framesIn(before.slice(-rules.framesLimit)) };
  }

  const isPlumbing = (frame) => shows(rules.signs.plumbing, frame.path);

  function evidenceIn(frames) {
    const paths = frames.map((frame) => frame.path).join(" ");
    const lines = frames.filter((frame) => !isPlumbing(frame)).map((frame) => frame.code);
    const inCode = (sign) => shows(rules.signs[sign], lines.join(" "));
    const images = inCode("images");
    const ofSequences =
      shows(rules.signs.sequence_files, paths) ||
      inCode("sequences") ||
      (inCode("sequences_or_images") && !images);
    return { paths, line: lines.at(-1) ?? "", ofSequences, ofImages: images && !ofSequences };
  }

  function isIn(wording, message) {
    const found = new RegExp(wording.pattern).exec(message);
    return found && (!wording.doubled || BigInt(found[1]) === 2n * BigInt(found[2]));
  }

  const fits = (wording, evidence) =>
    (evidence.ofSequences || !wording.generic) &&
    (wording.certain || !evidence.ofImages) &&
    shows(wording.inside, evidence.paths) &&
    shows(wording.line, evidence.line) &&
    !(wording.unless && shows(wording.unless, evidence.line));

  function matchOf(verdict, hits) {
    const entries = rules.entries.filter((name) => hits.some((hit) => hit.entry === name));
    return { verdict, entries };
  }

  function bestMatch({ message, frames }) {
    const known = rules.wordings.filter((wording) => isIn(wording, message));
    const hits = known.filter((hit) => frames.length || !hit.never_alone);
    const evidence = evidenceIn(frames);
    const isSupported = (hit) => (frames.length ? fits(hit, evidence) : !hit.needs_frames);
    const supported = hits.filter(isSupported);
    const [best] = supported;
    if (!best) {
      if (known.every((hit) => hit.never_alone)) return { verdict: "unknown" };
      return frames.length ? { verdict: "unrelated" } : matchOf("undecided", hits);
    }
    if (best.certain || !best.needs_frames) {
      return matchOf(best.certain ? "certain" : "likely", [best]);
    }
    const tied = supported.filter((hit) => hit.weight === best.weight);
    return matchOf(tied.every((hit) => hit.entry === best.entry) ? "likely" : "undecided", tied);
  }

  function refusedBy(frames) {
    const helpersIn = (frame) => rules.helpers.find((one) => shows(one.pattern, frame.path));
    const raiser = frames.at(-1);
    if (!raiser || !helpersIn(raiser) || !shows(rules.raise, raiser.code)) return null;
    let called = null;
    for (const frame of [...frames].reverse()) {
      if (!helpersIn(frame) && !isPlumbing(frame)) break;
      called = helpersIn(frame) ?? called;
    }
    return { verdict: "own", helpers: rules.helpers.indexOf(called) };
  }

  function lookUp(text) {
    const error = finalError(text);
    return refusedBy(error.frames) ?? bestMatch(error);
  }

  // What follows shows the answer. It copies the page's own entries, and never the pasted text.

  const sectionOf = (entry) => byId(`error-${entry}`).closest("section");

  function linkTo(entry) {
    const heading = sectionOf(entry).querySelector("h3").cloneNode(true);
    heading.querySelector(".headerlink").remove();
    const link = document.createElement("a");
    link.href = `#error-${entry}`;
    link.append(...heading.childNodes);
    return link;
  }

  function copyOfEntry(entry, certain) {
    const copy = sectionOf(entry).querySelector(".error-entry").cloneNode(true);
    copy.querySelectorAll(".copybtn").forEach((button) => button.remove());
    copy.querySelectorAll("[id]").forEach((element) => element.removeAttribute("id"));
    copy.querySelector("dt").textContent = certain ? "Cause" : "Possible cause";
    copy.querySelector("details").open = true;
    return copy;
  }

  function listOfCandidates(entries) {
    const list = document.createElement("ul");
    for (const entry of entries) {
      const item = list.appendChild(document.createElement("li"));
      const when = sectionOf(entry).querySelector(".error-when").cloneNode(true);
      item.append(linkTo(entry), document.createElement("br"), when);
    }
    return list;
  }

  // For each verdict, what is announced and what is shown under it.
  const VIEWS = {
    empty: () => [[], []],
    unknown: () => [
      [
        "That error is not in this index. If it is cut short, or if one of the book's helpers " +
          "raised it, paste the whole traceback.",
      ],
      [],
    ],
    unrelated: () => [
      [
        "Many mistakes give that message, and nothing in the traceback points to one in this " +
          "index. To see the ones that sequences can cause, paste only its last line.",
      ],
      [],
    ],
    own: ({ helpers }) => {
      const link = document.querySelectorAll(".own-errors a")[helpers].cloneNode(true);
      return [[`Found: ${rules.helpers[helpers].advice} See `, link, "."], []];
    },
    certain: ({ entries: [entry] }) => [["Found: ", linkTo(entry)], [copyOfEntry(entry, true)]],
    likely: ({ entries: [entry] }) => [
      ["Possibly: ", linkTo(entry), document.createElement("br"), `${rules.doubt}.`],
      [copyOfEntry(entry, false)],
    ],
    undecided: ({ entries }) => [[rules.undecided], [listOfCandidates(entries)]],
  };

  const box = byId("error-text");
  let shown = null;

  function answer() {
    const match = box.value.trim() ? lookUp(box.value) : { verdict: "empty" };
    // A screen reader would otherwise repeat the same answer at every key.
    const state = JSON.stringify(match);
    if (state === shown) return;
    shown = state;
    const [status, details] = VIEWS[match.verdict](match);
    byId("error-status").replaceChildren(...status);
    byId("error-answer").replaceChildren(...details);
  }

  function fillWith(text) {
    box.value = text;
    answer();
    box.focus();
  }

  const example = document.querySelector(".error-entry pre").textContent.trim();
  box.addEventListener("input", answer);
  window.addEventListener("pageshow", answer); // after Back, the browser has refilled the box
  byId("error-example").addEventListener("click", () => fillWith(example));
  byId("error-clear").addEventListener("click", () => fillWith(""));
  byId("error-finder").hidden = false;
})();
