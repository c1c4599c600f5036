
const REFRESH_MS = 1000;
const PAGE_SIZE = 50;
const DOWNLOADS = { Model: ["model", "safetensors"], Report: ["report", "html"], Trace: ["trace", "json"] };
const NO_CURVE = { steps: [], values: [], mean_of: 1 };
const NO_VIEW = { curves: { loss: NO_CURVE, val_f1: NO_CURVE }, intervals: [], interval_count: 0 };

const token = new URLSearchParams(location.search).get("token")?.replaceAll(" ", "+");
const curves = learningCurves(byId("curves"));
const timeline = new Timeline(byId("timeline"));
const rows = new Map();
const overlaid = new Set();
/** The runs on show, by job: `{ job, view }`. Those that have ended are not fetched again. */
let runs = new Map();
let selected, timelineJob, listedBefore;
let latestRefresh = 0;

const hasEnded = (job) => job.finished_at != null;
const jobLabel = (job) => `#${job.id} ${job.name}`;

/** Addresses are relative, so that the page works below a proxy's prefix. */
async function request(path, options) {
  const headers = { authorization: `Bearer ${token}` };
  const response = await fetch(`v1/jobs${path}`, { ...options, headers }).catch(() => {
    throw new Error("The daemon does not answer.");
  });
  if (response.ok) return response;
  const { error = response.statusText } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error), { status: response.status });
}

const requestJson = async (path, options) => (await request(path, options)).json();

async function loadRun(id) {
  if (runs.has(id) && hasEnded(runs.get(id).job)) return runs.get(id);
  const job = await requestJson(`/${id}`);
  const view = await requestJson(`/${id}/view`).catch((error) => (error.status === 404 ? NO_VIEW : Promise.reject(error)));
  return { job, view };
}

function refresh() {
  const number = ++latestRefresh;
  return showFailureIn("connection", async () => {
    const jobs = await requestJson(`?limit=${PAGE_SIZE}${listedBefore ? `&before=${listedBefore}` : ""}`);
    selected ??= jobs[0]?.id;
    const ids = selected ? [...new Set([selected, ...overlaid])] : [];
    const loaded = await Promise.all(ids.map(loadRun));
    if (number !== latestRefresh) return;
    showJobs(jobs);
    const before = [...runs.values()];
    runs = new Map(loaded.map((run) => [run.job.id, run]));
    if (loaded.length !== before.length || loaded.some((run, index) => run !== before[index])) showRuns(loaded);
  });
}

function select(id) {
  selected = id;
  byId("action-failure").textContent = "";
  refresh();
}

function newRow(job) {
  const overlay = element("input", { type: "checkbox", checked: overlaid.has(job.id), ariaLabel: `Overlay job ${job.id}` });
  overlay.onclick = (event) => {
    event.stopPropagation();
    overlaid[overlay.checked ? "add" : "delete"](job.id);
    refresh();
  };
  return element(
    "tr",
    { onclick: () => select(job.id) },
    element("td", {}, overlay),
    element("td", { className: "name" }, element("button", { type: "button" }, jobLabel(job))),
    element("td", {}),
    element("td", { className: "number" }),
  );
}

function stateText({ state, progress, cancel_requested }) {
  if (state !== "running") return state;
  if (cancel_requested) return "stopping";
  return progress ? `running ${Math.floor((100 * progress.step) / progress.steps)}%` : "loading";
}

/** Rows are updated in place, so that a refresh takes neither a click nor the focus away. */
function showJobs(jobs) {
  for (const [id, row] of rows) {
    if (jobs.some((job) => job.id === id)) continue;
    row.remove();
    rows.delete(id);
  }
  jobs.forEach((job, index) => {
    if (!rows.has(job.id)) rows.set(job.id, byId("jobs").insertBefore(newRow(job), byId("jobs").rows[index] ?? null));
    const row = rows.get(job.id);
    row.ariaCurrent = job.id === selected;
    Object.assign(row.cells[2], { className: `state ${job.state}`, textContent: stateText(job) });
    row.cells[3].textContent = formatScore(job.summary?.val_f1 ?? job.progress?.val_f1);
  });
  byId("job-table").hidden = jobs.length === 0;
  byId("no-jobs").hidden = jobs.length > 0;
  byId("newer").hidden = !listedBefore;
  byId("older").hidden = (jobs.at(-1)?.id ?? 1) === 1;
}

function progressFigures({ progress, device }) {
  const { step, steps, seconds, loss, val_f1 } = progress ?? {};
  return [
    ["Step", step, () => `${formatCount(step)} of ${formatCount(steps)}`],
    ["Steps a second", step ? Math.round(step / seconds) : null, formatCount],
    ["Loss", loss, formatScore],
    ["Validation F1", val_f1, formatScore],
    ["Device", device],
  ];
}

/** The first is the selected one. */
function showRuns(shown) {
  const { job, view } = shown[0];
  byId("detail").hidden = false;
  byId("title").textContent = jobLabel(job);
  byId("cancel").hidden = hasEnded(job);
  byId("downloads").hidden = !hasEnded(job) || view === NO_VIEW;
  const figures = job.summary ? summaryFigures(job.summary) : progressFigures(job);
  showFigures(byId("figures"), [["State", job.state], ...figures]);
  byId("options").textContent = Object.entries(job.options).map(([key, value]) => `${key} ${value}`).join(" · ");
  byId("failure").textContent = job.error ?? "";
  curves.show(shown.map((run) => ({ label: jobLabel(run.job), curves: run.view.curves })));
  timeline.show(view, timelineJob !== job.id);
  timelineJob = job.id;
}

async function download(id, route, extension) {
  const href = URL.createObjectURL(await (await request(`/${id}/${route}`)).blob());
  element("a", { href, download: `job-${id}-${route}.${extension}` }).click();
  URL.revokeObjectURL(href);
}

function listBefore(id) {
  listedBefore = id;
  refresh();
}

for (const [label, file] of Object.entries(DOWNLOADS)) {
  const onclick = () => showFailureIn("action-failure", () => download(selected, ...file));
  byId("downloads").append(element("button", { type: "button", onclick }, label));
}
byId("cancel").onclick = () =>
  showFailureIn("action-failure", () => request(`/${selected}/cancel`, { method: "POST" }).then(refresh));
byId("newer").onclick = () => listBefore(undefined);
byId("older").onclick = () => listBefore(Math.min(...rows.keys()));
jobForm(new Map(pageData().fields), async (fields) => {
  const job = await requestJson("", { method: "POST", body: JSON.stringify(fields) });
  listedBefore = undefined;
  select(job.id);
});

(async function keepRefreshing() {
  if (!document.hidden) await refresh();
  setTimeout(keepRefreshing, REFRESH_MS);
})();
