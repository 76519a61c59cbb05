// The charts and timings of one operator in one dtype.
const COLOURS = 10;
const hasCharts = run.groups.length > 0 && !run.madeBy;
const kernels = new Map(run.kernels.map(kernel => [kernel.name, kernel]));
const view = { op: null, dtype: null, setting: null, line: null, kernels: [], shown: new Set() };

const scoreAxis = logAxis({ base: 10, range: [1e-5, 1e7], spans: [0.1, 10] });
const colourOf = impl => `var(--k${view.kernels.indexOf(impl) % COLOURS})`;
const isInView = item => item.op === view.op && item.dtype === view.dtype;
const shownGroups = () => run.groups.filter(group => isInView(group) && view.shown.has(group.impl));
const settingOf = line => `${line.cache} cache, ${counted(line.threads, "thread")}`;
const titleOf = line => [line.shape, line.variant].filter(Boolean).join(", ");
const timedLines = () => run.speeds.filter(line => isInView(line) && settingOf(line) === view.setting);
const timingsOf = line => line.timings.map(([impl, verdict, ns, rate, vsCopy, copyNs, note]) =>
  ({ line, impl, verdict, ns, rate, vsCopy, copyNs, note }));
const scoreOf = ([, score, verdict]) => score ?? (verdict === "pass" ? 0 : Infinity);

// With more kernels than colours, `impl` and those that fail are shown first.
function choose(op, dtype, impl) {
  const groups = run.groups.filter(group => group.op === op);
  const chosen = groups.find(group => group.dtype === dtype) ?? groups[0];
  Object.assign(view, { op, dtype: chosen.dtype, line: null });
  view.kernels = groups.filter(group => isInView(group) && group.width.length).map(group => group.impl);
  if (view.kernels.length > COLOURS) {
    const failing = groups.filter(group => isInView(group) && isFailure(verdictOf(group))).map(group => group.impl);
    view.kernels = distinct([...view.kernels.filter(name => name === impl), ...failing, ...view.kernels]);
  }
  view.shown = new Set(view.kernels.slice(0, COLOURS));
  const settings = distinct(run.speeds.filter(isInView).map(settingOf));
  if (!settings.includes(view.setting)) view.setting = settings[0];
  draw();
}

function scoreChart(curve, options) {
  const point = (impl, worst) => {
    const [x, , verdict, output, id] = worst;
    const replay = `normcheck replay ${id} ${kernels.get(impl).flags}`;
    return { x, y: scoreOf(worst), verdict, tip: `${impl}: ${verdict}\n${output} scores ${brief(scoreOf(worst))}\n${id}`,
      pick: () => fill(document.getElementById("picked"), command(replay)) };
  };
  const series = shownGroups().map(group =>
    ({ colour: colourOf(group.impl), points: group[curve].map(worst => point(group.impl, worst)) }));
  const before = (impl, worst) =>
    ({ x: worst[0], y: scoreOf(worst), verdict: worst[2], tip: `${impl} in the baseline\n${worst[3]} scores ${brief(scoreOf(worst))}` });
  const baseline = run.baseline.filter(group => isInView(group) && view.shown.has(group.impl)).map(group =>
    ({ role: "baseline", colour: colourOf(group.impl), points: group[curve].map(worst => before(group.impl, worst)) }));
  return chart(curve, { series: [...series, ...baseline], yAxis: scoreAxis, limit: 1, ...options });
}

// Each kernel has timed a copy of its own. Their median is the roof, apart for each device.
function roofs(timings) {
  const copyRate = ({ rate, ns, copyNs, vsCopy }) => copyNs ? rate * ns / copyNs : rate * vsCopy;
  const byDevice = grouped(timings.filter(copyRate), timing => kernels.get(timing.impl).device);
  return [...byDevice].map(([device, ofDevice]) => {
    const name = device ? `copy on ${device}` : "copy";
    const bySize = grouped(ofDevice, timing => Math.round(2 * Math.log2(timing.rate * timing.ns)));
    const points = [...bySize.values()].map(alike => {
      const median = alike.sort((a, b) => copyRate(a) - copyRate(b))[alike.length >> 1];
      const y = copyRate(median);
      return { x: median.rate * median.ns, y, verdict: "pass", tip: `${name}: ${brief(y)} GB/s` };
    });
    return { name, role: "roof", colour: "var(--soft)", points: points.sort((a, b) => a.x - b.x) };
  });
}

const timingTip = ({ impl, verdict, line, ns, rate }) =>
  `${impl}: ${verdict}\n${titleOf(line)}\n${duration(ns)}${rate ? `, ${brief(rate)} GB/s` : ""}`;

const NOT_TIMED = run.speedCount ? "Nothing here was timed." : "This run has no timings; normcheck bench makes them.";

function bandwidthChart() {
  const timings = timedLines().flatMap(timingsOf).filter(one => view.shown.has(one.impl) && one.ns > 0 && one.rate > 0);
  const point = one => ({ x: one.rate * one.ns, y: one.rate, verdict: one.verdict, tip: timingTip(one) });
  const series = [...grouped(timings, one => `${one.impl}\n${one.line.variant}`).values()].map(alike =>
    ({ colour: colourOf(alike[0].impl), points: alike.map(point).sort((a, b) => a.x - b.x) }));
  return chart("bandwidth", {
    title: "Bandwidth against size", caption: "GB/s. The dashed roof is a plain copy of the same bytes.",
    series: [...roofs(timings), ...series], empty: NOT_TIMED, xTitle: "bytes of the case's tensors", yAxis: linearAxis,
    xAxis: logAxis({ base: 2, label: bytes => inUnits(bytes, 1024, [" B", " KiB", " MiB", " GiB"]) }),
  });
}

// By default the largest case, and the plainest of that shape.
function chosenLine() {
  const lines = timedLines();
  const largest = lines.filter(line => line.shape === lines.at(-1).shape);
  return lines.includes(view.line) ? view.line : largest.sort((a, b) => a.variant.length - b.variant.length)[0];
}

function tradeChart() {
  const line = chosenLine();
  const timings = new Map((line ? timingsOf(line) : []).map(timing => [timing.impl, timing]));
  const series = shownGroups().filter(group => group.error !== null && timings.get(group.impl)?.vsCopy > 0).map(group => {
    const [timing, y] = [timings.get(group.impl), group.error];
    const tip = `${timingTip(timing)}\noff by up to ${brief(y)}`;
    return { name: group.impl, colour: colourOf(group.impl), points: [{ x: timing.vsCopy, y, verdict: verdictOf(group), tip }] };
  });
  return chart("trade", {
    title: "Accuracy against speed", caption: "The largest absolute error on normal inputs. Down and to the left is better.",
    series, empty: NOT_TIMED, yAxis: logAxis({ base: 10 }), xTitle: `time over the copy's at ${line && titleOf(line)}`,
    xAxis: logAxis({ base: 2, spans: [0.5, 2], label: ratio => `${brief(ratio)}×` }),
  });
}

function historyCharts() {
  if (!run.history) return null;
  const series = run.history.series.filter(one => one.isWhole && isInView(one) && view.shown.has(one.impl));
  const colour = one => colourOf(one.impl);
  const unlessAbove = (id, title, isTime) => {
    const own = series.filter(one => !one.output === isTime);
    return !(own.length === 1 && hasShifted(own[0])) && nightsChart(id, title, isTime, own, colour);
  };
  return html("div", { class: "charts" },
    unlessAbove("errors", "Error over the nights", false), unlessAbove("times", "Time over the nights", true));
}

function timingTable() {
  const [lines, chosen] = [timedLines(), chosenLine()];
  const names = view.kernels.filter(impl =>
    view.shown.has(impl) && lines.some(line => line.timings.some(([name]) => name === impl)));
  const row = line => {
    const timings = new Map(timingsOf(line).map(timing => [timing.impl, timing]));
    const passing = [...timings.values()].filter(one => one.verdict === "pass" && one.ns).map(one => one.ns);
    const versus = timings.get(run.versus)?.ns;
    const cell = ({ impl, verdict, ns, rate, vsCopy, note }) => [
      html("span", { class: verdict === "pass" && passing.length > 1 && ns === Math.min(...passing) ? "fastest" : "" },
        ns ? `${duration(ns)} ` : "not timed "), badge(verdict),
      [[rate && `${brief(rate)} GB/s`, vsCopy && `${brief(vsCopy)}× copy`].filter(Boolean).join(", "),
        ns && versus && impl !== run.versus ? `${brief(versus / ns)}× speed-up` : "", note]
        .map(text => text && html("small", {}, text))];
    const pick = () => { view.line = line; draw(); };
    return html("tr", { class: line === chosen ? "chosen" : "" },
      html("th", { scope: "row" }, html("button", { class: "plain", onclick: pick }, line.shape), html("small", {}, line.variant)),
      names.map(impl => html("td", {}, timings.has(impl) && cell(timings.get(impl)))));
  };
  return names.length > 0 && html("div", { id: "timings" }, html("h3", {}, "Timings"),
    soft("Choose a shape to plot accuracy against its times.", run.versus && ` Speed-ups are over ${run.versus}.`),
    table(["case", ...names.map(impl => [key(impl), breakable(impl)])], lines.map(row)),
    run.speeds.length < run.speedCount &&
      soft(`This page has ${whole(run.speeds.length)} of ${counted(run.speedCount, "timed case")}; performance.csv has all.`));
}

const key = impl => html("span", { class: "key", style: `--colour:${colourOf(impl)}` });

function toggle(impl) {
  const flip = () => {
    if (!view.shown.delete(impl)) view.shown.add(impl);
    draw();
  };
  return html("button", { id: `kernel-${view.kernels.indexOf(impl)}`, class: "plain",
    "aria-pressed": view.shown.has(impl), onclick: flip }, key(impl), impl);
}

function menu(id, values, chosen, change) {
  const option = value => html("option", value === chosen ? { selected: "" } : {}, value);
  return values.length > 0 &&
    html("select", { id, "aria-label": id, onchange: event => change(values[event.target.selectedIndex]) }, values.map(option));
}

function markChosenChips() {
  for (const chip of document.querySelectorAll(".chip"))
    chip.classList.toggle("chosen", chip.dataset.view === `${view.op} ${view.dtype}`);
}

function draw() {
  const focus = document.activeElement.id;
  const dtypes = distinct(run.groups.filter(group => group.op === view.op).map(group => group.dtype));
  fill(document.getElementById("view"),
    html("div", { class: "row" },
      menu("operator", distinct(run.groups.map(group => group.op)).sort(), view.op, op => choose(op, view.dtype)),
      menu("dtype", dtypes, view.dtype, dtype => choose(view.op, dtype)),
      menu("setting", distinct(run.speeds.filter(isInView).map(settingOf)), view.setting, setting => {
        view.setting = setting;
        draw();
      })),
    html("div", { class: "row" }, folded(view.kernels, toggle, 2 * COLOURS)),
    html("div", { class: "charts" },
      scoreChart("width", {
        title: "Score against width", caption: "The worst case near each width. Lines join those that pass.",
        joins: point => point.verdict === "pass", empty: "Nothing here was decided.",
        xTitle: "columns", xAxis: logAxis({ base: 2, label: cols => inUnits(cols, 1024, ["", "Ki", "Mi", "Gi"]) }),
      }),
      scoreChart("offset", {
        title: "Score against offset", caption: "The worst case with normal inputs whose mean lies this far from zero.",
        empty: "No case here has normal or offset inputs.", xTitle: "standard deviations", xAxis: logAxis({ base: 10 }),
      })),
    html("div", { id: "picked" }),
    html("div", { class: "charts" }, bandwidthChart(), tradeChart()),
    historyCharts(),
    timingTable());
  markChosenChips();
  document.getElementById(focus)?.focus({ preventScroll: true });
}

function explorer() {
  return hasCharts && section("explorer", "Charts",
    soft("A score is the error over the allowed error, so above 1 fails. ✕ marks a failure, and ○ a known one. " +
      "Click a score for its replay command.", run.comparison && " Dashed lines are the baseline's."),
    html("div", { id: "view" }));
}

// It opens on the most telling group: one that got worse, one that fails, one that was timed, and one of the norms if there is a choice.
function showView() {
  const timed = new Set(run.speeds.map(line => `${line.op} ${line.dtype}`));
  const interest = group => 32 * Boolean(group.slip) + 16 * isFailure(verdictOf(group)) + 8 * (group.width.length > 0) +
    4 * timed.has(`${group.op} ${group.dtype}`) + 2 * group.op.endsWith("_norm") + (group.dtype === "f32");
  if (!hasCharts) return;
  const { op, dtype, impl } = run.groups.reduce((a, b) => interest(b) > interest(a) ? b : a);
  choose(op, dtype, impl);
}
