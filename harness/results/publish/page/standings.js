// Where one kernel leads the fastest of the other libraries, and where it does not.
const LEVEL = 1.05;  // times within this factor count as equal
const LEADS = { least: 1 / 4, most: 16, ticks: [1 / 4, 1 / 2, 1, 2, 4, 8, 16] };

const libraryOf = impl => impl.split("/")[0];
const soundTimings = line => timingsOf(line).filter(one => one.ns && ["pass", "known"].includes(one.verdict));
const toneOfLead = lead => lead > LEVEL ? "pass" : lead < 1 / LEVEL ? "fail" : "none";

function duels(impl, setting) {
  return run.speeds.filter(line => settingOf(line) === setting).flatMap(line => {
    const timings = soundTimings(line);
    const own = timings.find(one => one.impl === impl);
    const [rival] = timings.filter(one => libraryOf(one.impl) !== libraryOf(impl)).sort((a, b) => a.ns - b.ns);
    return own && rival ? [{ line, own, rival, lead: rival.ns / own.ns }] : [];
  }).sort((a, b) => a.lead - b.lead);
}

const medianLead = sorted => (sorted[(sorted.length - 1) >> 1].lead + sorted[sorted.length >> 1].lead) / 2;
const placeOfLead = lead => `left:${100 * Math.max(0, Math.min(1, Math.log(lead / LEADS.least) / Math.log(LEADS.most / LEADS.least)))}%`;

function standingRow([op, all]) {
  const dot = ({ line, own, rival, lead }) => {
    const tip = `${line.dtype} ${titleOf(line)}\n${brief(lead)}×: ${duration(own.ns)}, and ${rival.impl} ${duration(rival.ns)}`;
    return html("button", {
      class: toneOfLead(lead), style: placeOfLead(lead), "aria-label": tip,
      onmousemove: event => showTip(event, tip), onmouseleave: event => showTip(event, ""),
      onclick: () => {
        if (!run.groups.some(group => group.op === op)) return;
        choose(op, line.dtype, own.impl);
        document.getElementById("explorer").scrollIntoView();
      },
    });
  };
  const [{ line, rival, lead }] = all;
  return html("tr", {}, html("th", { scope: "row" }, op),
    html("td", {}, badge(toneOfLead(medianLead(all)), `${brief(medianLead(all))}×`)),
    html("td", { class: "strip" }, html("div", {}, html("i", { style: placeOfLead(1) }), all.map(dot))),
    html("td", {}, badge(toneOfLead(lead), `${brief(lead)}×`), html("span", { class: "soft" }, ` ${rival.impl}, ${line.dtype} ${line.shape}`)));
}

function standings() {
  const settings = distinct(run.speeds.map(settingOf));
  const timed = grouped(run.speeds.flatMap(soundTimings), one => one.impl);
  const impls = [...timed.keys()].sort((a, b) => timed.get(b).length - timed.get(a).length);
  if (!hasCharts || distinct(impls.map(libraryOf)).length < 2) return null;
  const body = html("div");
  const show = (impl, setting) => {
    const all = duels(impl, setting);
    const count = (tone, word) => {
      const found = all.filter(duel => toneOfLead(duel.lead) === tone).length;
      return badge(found ? tone : "none", `${word} in ${whole(found)}`);
    };
    const axis = html("div", { class: "ticks" }, LEADS.ticks.map(tick => html("span", { style: placeOfLead(tick) }, `${tick}×`)));
    const byOp = [...grouped(all, duel => duel.line.op)].sort((a, b) => medianLead(b[1]) - medianLead(a[1]));
    fill(body,
      html("div", { class: "row" }, menu("kernel", impls, impl, other => show(other, setting)),
        menu("cache", settings, setting, other => show(impl, other)),
        all.length > 0 && [html("b", {}, `${brief(medianLead(all))}× at the median`),
          count("pass", "ahead"), count("none", "level"), count("fail", "behind")]),
      all.length ? table(["operator", "median", axis, "worst, and against whom"], byOp.map(standingRow))
        : soft("It shares no timed case with another library."));
  };
  show(impls.find(impl => impl === run.versus) ?? impls.find(impl => kernels.get(impl)?.isOwn) ?? impls[0], settings[0]);
  return section("standings", "Speed against the best rival",
    soft("Each dot is a case: the time of the fastest kernel of another library, over this kernel's. " +
      "Within 5% is level, and kernels that fail do not count.",
    run.speeds.length < run.speedCount && ` These are ${whole(run.speeds.length)} of ${counted(run.speedCount, "timed case")}.`), body);
}
