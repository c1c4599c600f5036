
const ENDINGS = {
  all_steps: "The run took all its steps.",
  patience: "The run ended when validation stopped improving.",
  target_reached: "The run ended when validation reached the target.",
  stopped: "The run was stopped at a checkpoint, and can be resumed.",
  diverged: "The run ended because its loss stopped being finite.",
};

function classRow({ name, support, precision, recall, f1 }) {
  const numbers = [formatCount(support), ...[precision, recall, f1].map(formatScore)];
  return element(
    "tr",
    {},
    element("td", { className: "name" }, name),
    ...numbers.map((text) => element("td", { className: "number" }, text)),
    element("td", {}, element("progress", { value: f1 })),
  );
}

const { run, classes, view } = pageData();
document.title = `${run.title} · lazygnn`;
byId("title").textContent = run.title;
showFigures(byId("figures"), summaryFigures(run.summary));
byId("ending").textContent = `${ENDINGS[run.summary.ending]} Its model is from step ${formatCount(run.summary.best_step)}.`;
learningCurves(byId("curves")).show([{ label: run.title, curves: view.curves }]);
new Timeline(byId("timeline")).show(view);
byId("scores").hidden = classes.length === 0;
byId("classes").append(...classes.map(classRow));
if (classes.length < run.class_count) {
  byId("classes-note").textContent =
    `These are the ${classes.length} largest of ${formatCount(run.class_count)} classes; summary.json has them all.`;
}
byId("config").textContent = run.config;
