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

  function isIn(wording, message) {
    const found = new RegExp(wording.pattern).exec(message);
    return found && (!wording.text.includes("{2H}") || BigInt(found[1]) === 2n * BigInt(found[2]));
  }

  function match({ message, frames }) {
    const paths = frames.map((frame) => frame.path).join(" ");
    const hits = rules.wordings.filter((wording) => isIn(wording, message));
    const anywhere = hits.filter((hit) => !hit.inside);
    const there = hits.filter((hit) => hit.inside && shows(hit.inside, paths));
    const proven = [...there, ...anywhere].find((hit) => hit.certain);
    if (proven) return { verdict: "certain", entries: [proven.entry] };
    const left = paths ? (there.length ? there : anywhere) : hits.filter((hit) => !hit.never_alone);
    const entries = rules.entries.filter((name) => left.some((hit) => hit.entry === name));
    return { verdict: entries.length ? "undecided" : "unknown", entries };
  }

  function refusedBy({ message, frames }) {
    let called = null;
    for (const { path, code } of [...frames].reverse()) {
      const helpers = rules.helpers.find((one) => shows(one.pattern, `${path} ${message}`));
      if (!called && !(helpers && shows(rules.raise, code))) break;
      if (!helpers && !shows(rules.plumbing, path)) break;
      called = helpers ?? called;
    }
    return called && { verdict: "own", helpers: rules.helpers.indexOf(called) };
  }

  function lookUp(text) {
    const error = finalError(text);
    return refusedBy(error) ?? match(error);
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

  function copyOfEntry(entry) {
    const copy = sectionOf(entry).querySelector(".error-entry").cloneNode(true);
    copy.querySelectorAll(".copybtn").forEach((button) => button.remove());
    copy.querySelectorAll("[id]").forEach((element) => element.removeAttribute("id"));
    copy.querySelector("dt").textContent = "Cause";
    const check = copy.querySelector(".error-check")?.closest("dd");
    check?.previousElementSibling.remove();
    check?.remove();
    copy.querySelector("details").open = true;
    return copy;
  }

  function labelled(label, source) {
    const line = document.createElement("p");
    line.appendChild(document.createElement("b")).textContent = `${label}: `;
    line.append(...source.cloneNode(true).childNodes);
    return line;
  }

  function listOfCandidates(entries) {
    const list = document.createElement("ul");
    for (const entry of entries) {
      const item = list.appendChild(document.createElement("li"));
      const check = sectionOf(entry).querySelector(".error-check");
      const fix = sectionOf(entry).querySelector("dd:last-child p");
      item.append(linkTo(entry), labelled("Check", check), labelled("Fix", fix));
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
    own: ({ helpers }) => {
      const links = document.querySelectorAll(".own-errors li")[helpers].querySelectorAll("a");
      const listed = [...links].flatMap((link) => [" and ", link.cloneNode(true)]).slice(1);
      return [[`Found: ${rules.helpers[helpers].advice} See `, ...listed, "."], []];
    },
    certain: ({ entries: [entry] }) => [["Found: ", linkTo(entry)], [copyOfEntry(entry)]],
    undecided: ({ entries }) => [[rules.undecided], [listOfCandidates(entries)]],
  };

  const box = byId("error-text");
  let shown = null;

  function answer() {
    const found = box.value.trim() ? lookUp(box.value) : { verdict: "empty" };
    // A screen reader would otherwise repeat the same answer at every key.
    const state = JSON.stringify(found);
    if (state === shown) return;
    shown = state;
    const [status, details] = VIEWS[found.verdict](found);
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
