
// Building blocks of both pages. Strings only ever become text nodes, never markup.

const SERIES_COLOURS = ["#3b7ddd", "#e8833a", "#2fa36b", "#d9536b", "#8e6ad8", "#1fa6b8", "#c2a017", "#c765b5"];

const byId = (id) => document.getElementById(id);
const pageData = () => JSON.parse(byId("data").textContent);
const themeColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const formatCount = (count) => count.toLocaleString("en");
const formatScore = (score) => score?.toFixed(4) ?? "";

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function formatSeconds(seconds) {
  const units = [[3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"]];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [1e-6, "µs"];
  return `${Number((seconds / size).toPrecision(3))} ${unit}`;
}

/** Fills a description list with those of the `[label, value, format]` that have a value. */
function showFigures(list, figures) {
  const known = figures.filter(([, value]) => value != null);
  const item = ([label, value, format = String]) =>
    element("div", {}, element("dt", {}, label), element("dd", {}, format(value)));
  list.replaceChildren(...known.map(item));
}

function summaryFigures(summary) {
  return [
    ["Test F1", summary.test_f1, formatScore],
    ["Test macro F1", summary.test_macro_f1, formatScore],
    ["Test AUC", summary.test_auc, formatScore],
    ["Validation F1", summary.val_f1, formatScore],
    ["Steps", summary.steps, formatCount],
    ["Samples", summary.fresh_samples, formatCount],
    ["Training", summary.train_seconds, formatSeconds],
    ["Scoring", summary.eval_seconds, formatSeconds],
    ["Device", `${summary.device}, ${summary.precision}`],
  ];
}
