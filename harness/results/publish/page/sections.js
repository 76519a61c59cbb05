const SIGNS = { pass: "✓", worse: "▼", fail: "✕", crash: "✕", timeout: "✕", known: "!", undecided: "?", unsupported: "–" };

// What stands for a group: its worst verdict, but a pass before what was not decided, if it shows anything.
function verdictOf(group) {
  const worst = ["crash", "timeout", "fail", "known", "pass", "undecided", "unsupported"].find(one => group.counts[one]);
  return worst === "pass" && !group.isJudged ? "undecided" : worst;
}

const more = (shown, all, where) => all > shown && soft(`… and ${whole(all - shown)} more; ${where}.`);

function headline() {
  const count = verdict => html("div", { class: `tinted ${run.counts[verdict] ? verdict : "none"}` },
    html("b", {}, whole(run.counts[verdict] ?? 0)), `${SIGNS[verdict]} ${verdict}`);
  return html("header", { class: run.isGood ? "pass" : "fail" },
    html("span", { class: "soft" }, "normcheck"),
    html("h1", {}, run.conclusion),
    html("div", { class: "row facts" },
      run.facts.map(([name, value]) => html("span", {}, `${name} `, html("b", {}, value))),
      !run.comparison && html("span", {}, "no baseline, so nothing was compared")),
    run.caveats.map(([name, text]) =>
      html("p", { class: `caveat tinted ${run.isGood ? "known" : "fail"}` }, html("b", {}, `${name}. `), text)),
    html("div", { class: "counts" }, run.verdicts.map(count)));
}

// The first few, and the others on request.
function folded(items, render, shown) {
  if (items.length <= shown + 2) return items.map(render);
  const unfold = event => {
    event.target.replaceWith(...items.slice(shown).map(render));
    markChosenChips();
  };
  return [items.slice(0, shown).map(render),
    html("button", { class: "plain", onclick: unfold }, `Show ${items.length - shown} more`)];
}

function comparison() {
  if (!run.comparison) return null;
  const { conclusion, isWorse, isInDoubt, sensitivity, baseline, results, timings, notes, findings, findingCount } = run.comparison;
  const finding = one => html("article", {},
    html("h3", {}, badge(one.isWorse ? "fail" : "none", one.change), ` ${one.impl} `,
      html("span", { class: "soft" }, `${one.heading}, in ${counted(one.cases, "case")}`)),
    html("p", {}, one.figures), one.replay && command(one.replay));
  const outcome = isWorse ? badge("fail", "worse") : isInDoubt ? badge("undecided", "speed not decided") : badge("pass", "no worse");
  return section("comparison", ["Against the baseline ", outcome],
    soft(!run.conclusion.includes(conclusion) && `${conclusion}. `, `Compared ${counted(results, "result")} and ${counted(timings, "timing")} with ${baseline}. ${sensitivity}`),
    notes.length > 0 && html("ul", {}, notes.map(note => html("li", {}, note))),
    folded(findings, finding, 3), more(findings.length, findingCount, "normcheck compare lists them"));
}

function chip(group) {
  const verdicts = Object.entries(group.counts);
  const tip = `${group.impl}\n${group.op} ${group.dtype}\n` +
    verdicts.map(([verdict, count]) => `${whole(count)} ${verdict}`).join(", ") + (group.slip && `\n${group.slip}`) +
    (group.worstPass === null ? "" : `\nworst passing score: ${brief(group.worstPass)}`);
  const tone = group.slip && !isFailure(verdictOf(group)) ? "worse" : verdictOf(group);
  return html("button", {
    class: `chip tinted ${tone}`, "aria-label": tip, "data-view": `${group.op} ${group.dtype}`,
    onmousemove: event => showTip(event, tip),
    onmouseleave: event => showTip(event, ""),
    onclick: () => {
      if (!hasCharts) return;
      choose(group.op, group.dtype, group.impl);
      document.getElementById("explorer").scrollIntoView();
    },
  }, html("span", {}, `${SIGNS[tone]} ${group.dtype}`), html("span", { class: "shares" },
    verdicts.map(([verdict, count]) => html("i", { class: verdict, style: `flex:${count}` }))));
}

function matrix() {
  if (!run.groups.length) return null;
  const ops = distinct(run.groups.map(group => group.op)).sort();
  const byKernel = grouped(run.groups, group => group.impl);
  const row = kernel => {
    const byOp = grouped(byKernel.get(kernel.name), group => group.op);
    return html("tr", {}, html("th", { scope: "row" }, breakable(kernel.name), html("small", {}, kernel.version)),
      ops.map(op => html("td", {}, byOp.has(op) && html("div", { class: "chips" }, byOp.get(op).map(chip)))));
  };
  const fails = kernel => byKernel.get(kernel.name).some(group => group.slip || isFailure(verdictOf(group)));
  return section("matrix", "Verdicts",
    soft("The worst verdict in each dtype, over a bar with the shares of all.", hasCharts && " Choose one for its charts.",
      run.groups.some(group => group.slip) && " ▼ passes, but has got worse."),
    table(["kernel", ...ops.map(breakable)], folded([...run.kernels].sort((a, b) => fails(b) - fails(a)), row, 12)),
    run.leftOut && soft(`There is no room here for all kernels. Left out, but counted above: ${run.leftOut}.`));
}

function failures(id, title, introduction, listed, count) {
  const failure = one => html("article", {},
    html("h3", {}, badge(one.verdict === "finding" ? "known" : "fail", one.verdict), ` ${one.impl} `, html("span", { class: "soft" }, one.heading)),
    html("p", {}, one.extent), one.worst && html("p", { class: "worst" }, one.worst),
    one.diagnosis.map(line => html("p", {}, line)), one.replay && command(one.replay));
  return listed.length > 0 &&
    section(id, title, soft(introduction), folded(listed, failure, 3), more(listed.length, count, "accuracy.csv has all"));
}

function remarks(id, title, rows) {
  const row = ([backend, what, why]) => html("tr", {}, html("th", { scope: "row" }, backend),
    html("td", {}, badge(run.verdicts.includes(what) ? what : "none", what)), html("td", { class: "wraps" }, why));
  return rows.length > 0 && section(id, title, table(["back end", "what", "why"], rows.map(row)));
}
