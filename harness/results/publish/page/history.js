// Error and time over the nights.
const nightAxis = (values, from, to) => {
  const last = Math.max(run.history.nights.length - 1, 1);
  const step = Math.ceil(last / 6);
  const nights = run.history.nights.map((title, night) => [night, title.slice(0, 7)]);
  return { at: night => from + (to - from) * night / last, ticks: nights.filter(([night]) => night % step === 0) };
};

// `shift` marks the nights between which it came.
function nightsChart(id, title, isTime, series, colour, shift) {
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
    empty: "The history has none of these.", band: shift && [shift.from, shift.to],
  });
}

function nights() {
  if (!run.history) return null;
  const { conclusion, tone, nights, shifts, shiftCount, series } = run.history;
  const shift = (one, i) => html("article", {},
    html("h3", {}, badge(one.isWorse ? "fail" : "none", one.kind), ` ${one.subject}`), html("p", {}, one.text),
    one.bisect && command(one.bisect),
    nightsChart(`shift-${i}`, "", !series[one.series].output, [series[one.series]], () => "var(--accent)", one));
  return section("history", [`Over ${counted(nights.length, "night")} `, badge(tone, conclusion.split(":")[0].toLowerCase())],
    soft(`${conclusion}.`), html("div", { class: "charts" }, folded(shifts.map((one, i) => [one, i]), pair => shift(...pair), 4)),
    more(shifts.length, shiftCount, "normcheck trend lists them"));
}
