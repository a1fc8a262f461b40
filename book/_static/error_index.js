// The box on the error index page. The matching follows tracebacks.py and matching.py in
// varlen_tutorial/diagnosis/errors step for step, with their regular expressions, and a browser
// test holds the two to the same answers.
(() => {
  "use strict";

  const byId = (id) => document.getElementById(id);
  const rules = JSON.parse(byId("error-rules").textContent);
  const pattern = (name, flags = "m") => new RegExp(rules.patterns[name], flags);
  const last = (name, text) => [...text.matchAll(pattern(name, "gm"))].at(-1);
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
    const frame = last("pytest_frame", text);
    return (frame ? [`File '${frame[0]}', line 1`, ...error] : error).join("\n");
  }

  function splitFrame(text) {
    const lines = text.trimEnd().split("\n");
    if (lines.length === 1) return [text, last("error_name", text) ? text : ""];
    const indented = " ".repeat(lines[0].length - lines[0].trimStart().length + 1);
    const numbered = pattern("numbered");
    let end = 1;
    while (end < lines.length && (lines[end].startsWith(indented) || numbered.test(lines[end]))) {
      end += 1;
    }
    return [lines.slice(0, end).join("\n"), lines.slice(end).join("\n")];
  }

  function finalError(text) {
    for (const [source, replacement] of rules.cleaning) {
      text = text.replace(new RegExp(source, "gm"), replacement);
    }
    text = withoutPytest(withoutLauncher(text));

    let frame = "";
    const lastFrame = last("frame", text);
    if (lastFrame) [frame, text] = splitFrame(text.slice(lastFrame.index));
    const name = frame ? pattern("error_name").exec(text) : last("error_name", text);
    if (name) {
      frame += frame ? text.slice(0, name.index) : "";
      text = text.slice(name.index + name[0].length).trimStart();
      [text] = text.split(pattern("message_end"), 1);
    }

    let message = squash(text);
    const limit = rules.messageLimit;
    if (message.length > 2 * limit) message = message.slice(0, limit) + message.slice(-limit);
    return { message, frame: squash(frame) };
  }

  function bestMatch(text) {
    const { message, frame } = finalError(text);
    const hits = rules.wordings.filter((wording) => new RegExp(wording.pattern).test(message));
    const inThisFrame = hits.filter((wording) => frame.includes(wording.raisedIn));
    const [best] = inThisFrame;
    if (!best) return null;
    const rivals = best.certain || best.raisedIn ? [] : frame ? inThisFrame : hits;
    const others = new Set(rivals.map((wording) => wording.entry));
    others.delete(best.entry);
    return { entry: best.entry, certain: best.certain, others: [...others] };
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

  function copyOfEntry({ entry, certain }) {
    const copy = sectionOf(entry).querySelector(".error-entry").cloneNode(true);
    copy.querySelectorAll(".copybtn").forEach((button) => button.remove());
    copy.querySelectorAll("[id]").forEach((element) => element.removeAttribute("id"));
    copy.querySelector("dt").textContent = certain ? "Cause" : "Possible cause";
    copy.querySelector("details").open = true;
    return copy;
  }

  function verdict(match) {
    if (!match) {
      return [
        "That error is not in this index. If it is cut short, paste it down to its last line.",
      ];
    }
    if (match.certain) return ["Found: ", linkTo(match.entry)];
    const newLine = () => document.createElement("br");
    const others = match.others.flatMap((entry) => [newLine(), "Or: ", linkTo(entry)]);
    const doubt = "Other mistakes give this message too.";
    return ["Possibly: ", linkTo(match.entry), newLine(), doubt, ...others];
  }

  const box = byId("error-text");
  let shown = null;

  function answer() {
    const isEmpty = !box.value.trim();
    const match = bestMatch(box.value);
    // A screen reader would otherwise repeat the same answer at every key.
    const state = JSON.stringify([isEmpty, match]);
    if (state === shown) return;
    shown = state;
    byId("error-status").replaceChildren(...(isEmpty ? [] : verdict(match)));
    byId("error-answer").replaceChildren(...(match ? [copyOfEntry(match)] : []));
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
