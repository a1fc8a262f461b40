// Controls are built once and follow the store, so they keep the focus while the picture is redrawn.
import { h } from "./dom.js";

// `options` maps each label to its value.
export function choice(store, key, name, options) {
  const radios = Object.entries(options).map(([label, value]) => {
    const radio = h("input", {
      type: "radio",
      name: key,
      onchange: () => store.set({ [key]: value }),
    });
    store.watch((state) => (radio.checked = state[key] === value));
    return h("label.option", {}, radio, label);
  });
  const group = h("div.options", {}, radios);
  return h(
    "div.control",
    { role: "radiogroup", "aria-label": name },
    h("span.name", {}, name),
    group,
  );
}

export function toggle(store, key, name) {
  const box = h("input", { type: "checkbox", onchange: () => store.set({ [key]: box.checked }) });
  store.watch((state) => (box.checked = state[key]));
  return h("label.option", {}, box, name);
}

// `values(state)` lists the slider's stops. Moving it also applies the changes in `also`.
export function slider(store, key, name, values, also = {}) {
  const oninput = () => store.set({ ...also, [key]: values(store.state)[input.value] });
  const input = h("input", { type: "range", "aria-label": name, oninput });
  const shown = h("b.value.mono");
  store.watch((state) => {
    const stops = values(state);
    input.max = stops.length - 1;
    input.value = stops.indexOf(state[key]);
    input.setAttribute("aria-valuetext", state[key]);
    shown.textContent = state[key];
  });
  return h("div.control", {}, h("span.name", {}, name), input, shown);
}
