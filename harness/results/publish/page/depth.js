// The calls of a watched model, in their order.
function depth() {
  if (!run.calls.length) return null;
  const point = ([x, score, verdict, title]) => {
    const isJudged = verdict !== "unsupported";
    const y = isJudged ? scoreOf([x, score, verdict]) : 0;
    return { x, y, verdict, tip: `${title}\n${isJudged ? `${verdict}, with the score ${brief(y)}` : "not judged"}` };
  };
  const points = run.calls.map(point);
  const series = (colour, is) => ({ colour, points: points.filter(one => is(one.verdict)) });
  return section("depth", "Along the model",
    chart("calls", {
      caption: "Each call's error over its allowed error, on the inputs that it got. Above 1 it fails. ○ marks one that is known, undecided or not judged.",
      series: [series("var(--accent)", one => one === "pass"), series("var(--excused)", one => one !== "pass" && !isFailure(one)),
        series("var(--bad)", isFailure)],
      joins: () => false, xAxis: linearAxis, yAxis: scoreAxis, limit: 1, xTitle: "the number of the call",
    }));
}
