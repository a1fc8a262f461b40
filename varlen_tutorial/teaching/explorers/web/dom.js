// Build an element from "tag.class.class". Strings become text nodes, so a reader's text stays text.
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = ["svg", "path"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.map((each) => `vx-${each}`));
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else element.setAttribute(key, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child !== null && child !== false));
  return element;
}

// Writing the same text again would lose a tap that is landing on it, and repeat it to a screen reader.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export const button = (text, onclick) => h("button.button", { type: "button", onclick }, text);
export const mono = (text) => h("span.mono", {}, text);

export function panel(name, note, ...content) {
  const caption = h("div.caption", {}, h("b", {}, name), " ", note);
  return h("div.panel", {}, caption, h("div.scroll", {}, content));
}

// The sentence that says what the picture means. Its tone is "good", "bad" or "plain".
export function verdict(tone, ...content) {
  const mark = { good: "✓", bad: "✗", plain: "→" }[tone];
  return h(`div.verdict.${tone}`, {}, h("b", { "aria-hidden": true }, mark), h("div", {}, content));
}

export const raised = (message) => h("div.raised.mono", {}, message);
