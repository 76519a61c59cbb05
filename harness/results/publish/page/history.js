// Error and time over the nights.
const nightAxis = (values, from, to) => {
  const last = Math.max(run.history.nights.length - 1, 1);
  const step = Math.ceil(last / 6);
  const nights = run.history.nights.map((title, night) => [night, title.slice(0, 7)]);
  return { at: night => from + (to - from) * night / last, ticks: nights.filter(([night]) => night % step === 0) };
};

// Each of `shifts` marks the nights between which it came.
function nightsChart(id, title, isTime, series, colour, shifts = []) {
  const figure = value => isTime ? duration(value) : brief(value);
  const unit = isTime ? 1000 ** Math.floor(Math.log10(Math.max(1, ...series.flatMap(one => one.values))) / 3) : 1;
  const curve = one => ({
    colour: colour(one), name: series.length > 1 && one.output,
    points: one.nights.map((night, i) => ({ x: night, y: one.values[i] / unit, verdict: "pass",
      tip: `${one.impl} ${one.output}\n${run.history.nights[night]}\n${figure(one.values[i])}` })),
  });
  return chart(id, {
    title, series: series.map(curve), xAxis: nightAxis, yAxis: linearAxis, xTitle: "the commit of each night",
    caption: isTime ? `The warm time in ${duration(unit).slice(2)}.` : "The geometric mean of the scores.",
    empty: "The history has none of these.", bands: shifts.map(shift => [shift.from, shift.to]),
  });
}

// Whether the section of the nights has its chart.
const hasShifted = one => run.history.shifts.some(shift => run.history.series[shift.series] === one);

function nights() {
  if (!run.history) return null;
  const { conclusion, tone, nights, shifts, shiftCount, series, damaged } = run.history;
  const shift = one => [html("p", {}, badge(one.isWorse ? "fail" : "none", one.kind), ` ${one.text}`),
    one.isWorse && one.bisect && command(one.bisect)];
  const ofSeries = ([index, own]) => html("article", {}, html("h3", {}, own[0].heading), folded(own, shift, 3),
    nightsChart(`shifts-${index}`, "", !series[index].output, [series[index]], () => "var(--accent)",
      own.some(one => one.isWorse) ? own.filter(one => one.isWorse) : own));
  return section("history", [`Over ${counted(nights.length, "night")} `, badge(tone, conclusion.split(":")[0].toLowerCase())],
    tone === "undecided" && soft("No earlier night has the cases of the last."), damaged.map(why => soft(`Passed over ${why}`)),
    html("div", { class: "charts" }, folded([...grouped(shifts, one => one.series)], ofSeries, 4)),
    more(shifts.length, shiftCount, "normcheck trend lists them"));
}
