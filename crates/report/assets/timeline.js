
// The stages over time: a lane for each sampler, for transfer and for compute, and the queues between them.

const GUTTER = 124;
const AXIS_HEIGHT = 22;
const QUEUE_HEIGHT = 30;
const OPENING_BATCHES = 12;
const ACTIVITY_NAMES = {
  sample: "sampling",
  transfer: "transfer",
  aggregate: "aggregation shared by its steps",
  step: "first step",
  recycled: "recycled step",
  validate: "validation",
};

const stageOf = (activity) => (activity === "sample" || activity === "transfer" ? activity : "compute");

/** `[time, depth]` at each change in the number of batches that have left stage `from` and not begun stage `to`. */
function queueDepths(intervals, from, to) {
  const waitingSince = new Map();
  const changes = [];
  for (const { stage, batch, start, end } of intervals) {
    if (stage === from) {
      waitingSince.set(batch, end);
    } else if (stage === to && waitingSince.has(batch)) {
      if (waitingSince.get(batch) < start) changes.push([waitingSince.get(batch), 1], [start, -1]);
      waitingSince.delete(batch);
    }
  }
  // The batches beyond the latest to go on are still waiting. Any others went on before the intervals on show.
  const latest = intervals.findLast(({ stage }) => stage === to)?.batch ?? -1;
  for (const [batch, since] of waitingSince) if (batch > latest) changes.push([since, 1]);
  let depth = 0;
  return changes.sort((a, b) => a[0] - b[0] || a[1] - b[1]).map(([time, change]) => [time, (depth += change)]);
}

/** The rows from top to bottom. A lane has `intervals`, and a queue has `depths`. */
function layOut(intervals) {
  const of = (stage) => intervals.filter((interval) => interval.stage === stage);
  const samples = of("sample");
  const samplers = 1 + Math.max(-1, ...samples.map((sample) => sample.sampler));
  const rows = Array.from({ length: samplers }, (_, index) => ({
    label: `Sampler ${index}`,
    height: samplers > 6 ? 14 : 26,
    intervals: samples.filter((sample) => sample.sampler === index),
  }));
  const queue = (label, from, to) => ({ label, height: QUEUE_HEIGHT, depths: queueDepths(intervals, from, to) });
  if (samplers > 0) rows.push({ label: "Transfer", height: 26, intervals: of("transfer") });
  rows.push({ label: "Compute", height: 34, intervals: of("compute") });
  if (samplers > 0) rows.push(queue("Transfer queue", "sample", "transfer"), queue("Compute queue", "transfer", "compute"));
  let top = 0;
  for (const row of rows) [row.top, top] = [top, top + row.height + 4];
  return rows;
}

function stripes(context) {
  const tile = element("canvas", { width: 6, height: 6 }).getContext("2d");
  tile.fillStyle = "#ffffffa8";
  for (let x = 0; x < 6; x++) tile.fillRect(x, 5 - x, 1, 1);
  return context.createPattern(tile.canvas, "repeat");
}

class Timeline {
  #intervals = [];
  #rows = [];
  /** The seconds on show, and those that there are intervals for. */
  #window = [0, 1];
  #whole = [0, 1];
  /** Once the reader has zoomed or moved, newer views wait, so that what they look at stays put. */
  #isHeld = false;
  #view;

  constructor(parent) {
    const button = (label, onclick) => element("button", { type: "button", onclick }, label);
    this.sentence = element("p", { className: "bottleneck" });
    this.canvas = element("canvas", { role: "img", ariaLabel: "Timeline of the stages" });
    this.readout = element("output", {});
    this.note = element("p", { className: "note" });
    const toolbar = element(
      "div",
      { className: "toolbar" },
      button("Zoom in", () => this.#zoom(0.5)),
      button("Zoom out", () => this.#zoom(2)),
      button("All", () => this.#moveTo(...this.#whole)),
      button("Latest", () => this.show(this.#view, true)),
      this.readout,
    );
    this.chart = element("div", { className: "timeline" }, toolbar, this.canvas);
    parent.append(element("h2", {}, "Timeline"), this.sentence, this.chart, this.note);
    this.#listen();
  }

  show(view, afresh) {
    this.#view = view;
    this.sentence.textContent = view.bottleneck ?? "";
    if (this.#isHeld && !afresh) return;
    this.#isHeld = false;
    this.chart.hidden = view.intervals.length === 0;
    const part = `These are the last ${formatCount(view.intervals.length)} of ${formatCount(view.interval_count)} intervals. `;
    this.note.textContent = this.chart.hidden
      ? "No stage has run."
      : (view.intervals.length < view.interval_count ? part : "") +
        "Each batch has a colour. Recycled steps are striped, shared aggregation is half as high, and validation is " +
        "grey. Queues count waiting batches. Drag to move, and pinch or Ctrl+scroll to zoom.";
    if (this.chart.hidden) return;

    this.#intervals = view.intervals.map(([activity, sampler, batch, start, duration]) => {
      return { activity, stage: stageOf(activity), sampler, batch, start: start / 1e9, end: (start + duration) / 1e9 };
    });
    this.#rows = layOut(this.#intervals);
    const all = this.#intervals;
    this.#whole = [Math.min(...all.map(({ start }) => start)), Math.max(...all.map(({ end }) => end))];
    this.#window = this.#latestBatches();
    this.#draw();
  }

  /** A few batches, from before the samplers ran out of work, so that single steps and all the stages can be seen. */
  #latestBatches() {
    const steps = this.#intervals.filter(({ activity }) => activity === "step" || activity === "recycled");
    const lastSample = this.#intervals.findLast(({ stage }) => stage === "sample");
    const before = steps.filter(({ start }) => start <= (lastSample?.end ?? Infinity));
    const shown = before.filter(({ batch }) => batch > before.at(-1).batch - OPENING_BATCHES).slice(-80);
    return shown.length === before.length ? [...this.#whole] : [shown[0].start, shown.at(-1).end];
  }

  #listen() {
    const { canvas } = this;
    new ResizeObserver(() => this.#draw()).observe(canvas);
    canvas.onwheel = (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.#zoom(Math.exp(Math.max(-40, Math.min(40, event.deltaY)) / 100), this.#timeAt(event.offsetX));
    };
    let grabbed;
    canvas.onpointerdown = (event) => {
      grabbed = this.#timeAt(event.offsetX);
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      const time = this.#timeAt(event.offsetX);
      if (!canvas.hasPointerCapture(event.pointerId)) return this.#describe(time, event.offsetY);
      this.#moveTo(...this.#window.map((edge) => edge + grabbed - time));
    };
  }

  #timeAt(x) {
    const [from, to] = this.#window;
    return from + ((x - GUTTER) / (this.canvas.clientWidth - GUTTER)) * (to - from);
  }

  #zoom(factor, centre = (this.#window[0] + this.#window[1]) / 2) {
    this.#moveTo(...this.#window.map((edge) => centre + (edge - centre) * factor));
  }

  #moveTo(from, to) {
    const [first, last] = this.#whole;
    const length = Math.min(Math.max(to - from, 1e-5), last - first);
    const start = Math.max(first, Math.min(from, last - length));
    this.#window = [start, start + length];
    this.#isHeld = true;
    this.#draw();
  }

  #describe(time, y) {
    const row = this.#rows.findLast(({ top }) => top <= y);
    const slack = 2 * (this.#timeAt(1) - this.#timeAt(0));
    const within = (margin) => row?.intervals?.find(({ start, end }) => start - margin <= time && time <= end + margin);
    const hit = within(0) ?? within(slack);
    if (row?.depths) {
      this.readout.value = `${row.label}: ${row.depths.findLast(([since]) => since <= time)?.[1] ?? 0}`;
    } else if (hit) {
      this.readout.value = `Batch ${hit.batch}, ${ACTIVITY_NAMES[hit.activity]}: ${formatSeconds(hit.end - hit.start)}`;
    }
  }

  #draw() {
    const { canvas } = this;
    const width = canvas.clientWidth;
    if (width <= GUTTER || this.#rows.length === 0) return;
    const bottom = this.#rows.at(-1).top + this.#rows.at(-1).height;
    canvas.style.height = `${bottom + AXIS_HEIGHT}px`;
    [canvas.width, canvas.height] = [width * devicePixelRatio, (bottom + AXIS_HEIGHT) * devicePixelRatio];
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(context, { font: "12px system-ui, sans-serif", textBaseline: "middle" });

    const [from, to] = this.#window;
    const xOf = (time) => GUTTER + Math.max(0, Math.min(1, (time - from) / (to - from))) * (width - GUTTER);
    this.readout.value = `${formatSeconds(to - from)} shown${this.#isHeld ? ", held" : ""}`;
    for (const row of this.#rows) {
      context.fillStyle = themeColour("page");
      context.fillRect(GUTTER, row.top, width - GUTTER, row.height);
      context.fillStyle = themeColour("text");
      context.textAlign = "left";
      context.fillText(row.label, 0, row.top + row.height / 2);
      if (row.depths) this.#drawQueue(context, row, xOf);
      else this.#drawLane(context, row, xOf);
    }
    this.#drawAxis(context, bottom, xOf);
  }

  #drawLane(context, { intervals, top, height }, xOf) {
    const [from, to] = this.#window;
    const striped = stripes(context);
    context.textAlign = "center";
    for (const { activity, batch, start, end } of intervals.filter(({ start, end }) => start < to && end > from)) {
      const length = xOf(end) - xOf(start);
      const inset = activity === "aggregate" ? height / 4 : 0;
      const box = [xOf(start), top + inset, length > 4 ? length - 1 : Math.max(length, 1.5), height - 2 * inset];
      context.fillStyle = activity === "validate" ? "#8b93a1" : SERIES_COLOURS[batch % SERIES_COLOURS.length];
      context.fillRect(...box);
      if (activity === "recycled") {
        context.fillStyle = striped;
        context.fillRect(...box);
      } else if (activity !== "validate" && length > context.measureText(batch).width + 6) {
        context.fillStyle = "#fff";
        context.fillText(batch, xOf(start) + length / 2, top + height / 2 + 1);
      }
    }
  }

  #drawQueue(context, { depths, top, height }, xOf) {
    const deepest = Math.max(1, ...depths.map(([, depth]) => depth));
    context.fillStyle = themeColour("muted");
    context.textAlign = "right";
    context.fillText(deepest, GUTTER - 4, top + 6);
    context.beginPath();
    depths.forEach(([time, depth], index) => {
      const until = depths[index + 1]?.[0] ?? Infinity;
      context.rect(xOf(time), top + height, xOf(until) - xOf(time), (-height * depth) / deepest);
    });
    context.fillStyle = `${themeColour("accent")}66`;
    context.fill();
  }

  #drawAxis(context, top, xOf) {
    const [from, to] = this.#window;
    const closest = this.#timeAt(100) - this.#timeAt(0);
    const exponent = Math.floor(Math.log10(closest));
    const spacing = [2, 5, 10].map((digit) => digit * 10 ** exponent).find((spacing) => spacing >= closest);
    const decimals = Math.max(0, Math.ceil(-Math.log10(spacing) - 1e-9));
    context.fillStyle = themeColour("muted");
    context.textAlign = "right";
    for (let tick = Math.ceil(from / spacing); tick * spacing <= to; tick++) {
      context.fillRect(xOf(tick * spacing), top + 2, 1, 16);
      context.fillText(`${(tick * spacing).toFixed(decimals)} s`, xOf(tick * spacing) - 3, top + 12);
    }
  }
}
