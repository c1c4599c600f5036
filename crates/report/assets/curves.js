
/** One learning curve, with a line for each run. Dragging zooms in, and a double click zooms out. */
class CurveChart {
  #plot;
  #labels;
  #isZoomed = false;

  constructor(parent, key, title) {
    this.key = key;
    this.box = element("div", {});
    this.note = element("p", { className: "note" });
    parent.append(element("div", {}, element("h2", {}, title), this.box, this.note));
    new ResizeObserver(() => this.#plot?.setSize(this.#size())).observe(this.box);
    this.box.ondblclick = () => (this.#isZoomed = false);
  }

  /** Each run has a `label` and `curves`. */
  show(runs) {
    const curves = runs.map((run) => run.curves[this.key]);
    const meanOf = Math.max(1, ...curves.map((curve) => curve.mean_of));
    const isEmpty = curves.every((curve) => curve.steps.length === 0);
    const thinning = meanOf > 1 ? `Each point is the mean of up to ${formatCount(meanOf)} values.` : "";
    this.note.textContent = isEmpty ? "No values." : thinning;
    this.box.hidden = isEmpty;
    if (isEmpty) return;

    const data = uPlot.join(curves.map((curve) => [curve.steps, curve.values]));
    const labels = JSON.stringify(runs.map((run) => run.label));
    if (labels === this.#labels) return this.#plot.setData(data, !this.#isZoomed);
    this.#plot?.destroy();
    this.#plot = new uPlot(this.#options(runs), data, this.box);
    this.#labels = labels;
    this.#isZoomed = false;
  }

  #size() {
    return { width: this.box.clientWidth, height: 200 };
  }

  #options(runs) {
    const rule = { stroke: () => themeColour("line"), width: 1 };
    const axis = { stroke: () => themeColour("muted"), grid: rule, ticks: rule };
    const line = (run, index) => ({
      label: run.label,
      stroke: SERIES_COLOURS[index % SERIES_COLOURS.length],
      width: 1.5,
      spanGaps: true,
      value: (_, value) => formatScore(value) || "–",
    });
    return {
      ...this.#size(),
      scales: { x: { time: false } },
      axes: [{ ...axis, size: 30, space: 70 }, axis],
      series: [{ label: "step", value: (_, step) => step ?? "–" }, ...runs.map(line)],
      hooks: { setSelect: [() => (this.#isZoomed = true)] },
    };
  }
}

function learningCurves(parent) {
  const charts = [new CurveChart(parent, "loss", "Training loss"), new CurveChart(parent, "val_f1", "Validation F1")];
  return { show: (runs) => charts.forEach((chart) => chart.show(runs)) };
}
