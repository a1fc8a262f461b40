// With no kernel, a stand-in for the widget's model reads the state that Python wrote into the page.
export function runStandalone(render) {
  const el = document.currentScript.parentElement;
  const state = JSON.parse(el.querySelector("script[type='application/json']").textContent);
  const model = {
    get: (key) => state[key],
    set: (key, value) => (state[key] = value),
    on() {},
    save_changes() {},
  };
  render({ model, el });
}
