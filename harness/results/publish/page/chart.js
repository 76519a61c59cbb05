const FRAME = { width: 620, height: 290, left: 48, right: 596, top: 12, bottom: 250 };

// An axis takes the values and the pixels from and to, and gives `at` for a value and the ticks as [value, label].
const linearAxis = (values, from, to) => {
  const most = Math.max(...values) || 1;
  const decade = 10 ** Math.floor(Math.log10(most / 5));
  const step = decade * [1, 2, 5, 10].find(factor => factor * decade * 6 >= most);
  const steps = Math.ceil(most * 1.03 / step);
  return {
    at: value => from + (to - from) * value / (steps * step),
    ticks: Array.from({ length: steps + 1 }, (_, i) => [i * step, brief(i * step)]),
  };
};

// Zero, infinity and what lies outside `range` get a place of their own at either end. It always spans `spans`.
const logAxis = ({ base, label = brief, range = [0, Infinity], spans = [] }) => (values, from, to) => {
  const power = value => Math.log2(value) / Math.log2(base);
  const isBelow = value => value <= range[0];
  const isAbove = value => value >= range[1];
  const powers = [...values.filter(value => !isBelow(value) && !isAbove(value)), ...spans].map(power);
  const first = powers.length ? Math.floor(Math.min(...powers) + 1e-9) : 0;
  const last = Math.max(first + 1, Math.ceil(Math.max(...powers) - 1e-9));
  const [below, above] = [values.filter(isBelow), values.filter(isAbove)];
  const slot = (to - from) / 10;
  const [start, end] = [below.length ? from + slot : from, above.length ? to - slot : to];

  const ticks = [];
  const step = Math.ceil((last - first) / 7);
  for (let i = Math.ceil(first / step) * step; i <= last; i += step) ticks.push([base ** i, label(base ** i)]);
  const place = exponent => start + (end - start) * (exponent - first) / (last - first);
  return {
    at: value => isBelow(value) ? from : isAbove(value) ? to : place(power(value)),
    ticks: [
      ...ticks.filter(([value]) => !isBelow(value) && !isAbove(value)),
      ...below.length ? [[0, below.some(Boolean) ? "≈0" : "0"]] : [],
      ...above.length ? [[Infinity, above.some(isFinite) ? `≥${label(range[1])}` : "∞"]] : [],
    ],
  };
};

// A cross for a failure, so that colour is left to tell the kernels apart.
function mark(x, y, verdict, size) {
  const attributes = { class: `mark ${verdict}` };
  if (!isFailure(verdict)) return svg("circle", { ...attributes, cx: x, cy: y, r: verdict === "pass" ? size : size + 1 });
  const arm = size + 1.8;
  const d = `M${x - arm} ${y - arm}l${2 * arm} ${2 * arm}m0 ${-2 * arm}l${-2 * arm} ${2 * arm}`;
  return svg("path", { ...attributes, d });
}

function gridOf(x, y, xTitle, limit) {
  const { left, right, top, bottom, height } = FRAME;
  return [
    limit && svg("rect", { class: "beyond", x: left, y: top, width: right - left, height: y.at(limit) - top }),
    x.ticks.map(([value, label]) => [
      svg("line", { class: "grid", x1: x.at(value), x2: x.at(value), y1: top, y2: bottom }),
      svg("text", { x: x.at(value), y: bottom + 18, "text-anchor": "middle" }, label)]),
    y.ticks.map(([value, label]) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y.at(value), y2: y.at(value) }),
      svg("text", { x: left - 8, y: y.at(value) + 4, "text-anchor": "end" }, label)]),
    limit && svg("line", { class: "limit", x1: left, x2: right, y1: y.at(limit), y2: y.at(limit) }),
    svg("text", { x: (left + right) / 2, y: height - 3, "text-anchor": "middle" }, xTitle),
  ];
}

// Beside the last point of each series that has a name, moved up until it covers no other name.
function namesOf(series, x, y) {
  const placed = [];
  return series.filter(one => one.name && one.points.length).map(({ name, colour, points }) => {
    const text = name.length > 40 ? `${name.slice(0, 39)}…` : name;
    const width = 7 * text.length;
    const spot = { left: x.at(points.at(-1).x) + 9, y: y.at(points.at(-1).y) + (points.length > 1 ? -8 : 4), width };
    if (spot.left + width > FRAME.width) spot.left -= width + 18;
    const step = spot.y < FRAME.height / 2 ? 12 : -12;
    const covers = other =>
      Math.abs(other.y - spot.y) < 12 && other.left < spot.left + width && spot.left < other.left + other.width;
    while (placed.some(covers)) spot.y += step;
    placed.push(spot);
    const flipped = spot.left < x.at(points.at(-1).x);
    return svg("text", { class: "name", style: `--colour:${colour}`, x: spot.left + (flipped ? width : 0), y: spot.y,
      "text-anchor": flipped ? "end" : "start" }, text);
  });
}

// series: [{colour, name, role, points: [{x, y, verdict, tip, pick}]}]. A role, "roof" or "baseline", makes it dashed.
// Above `limit` lies failure. `bands` are stretches of x to be shaded.
function plot({ title, series, xAxis, yAxis, xTitle, limit, bands = [], joins = () => true }) {
  const points = series.flatMap(one => one.points);
  const x = xAxis(points.map(point => point.x), FRAME.left, FRAME.right);
  const y = yAxis(points.map(point => point.y), FRAME.bottom, FRAME.top);
  const size = points.length > 150 ? 1.2 : points.length > 20 ? 2 : 3.2;
  const drawn = series.map(({ colour, role, points }) =>
    svg("g", { class: role ?? "series", style: `--colour:${colour}` },
      svg("polyline", {
        class: "curve", points: points.filter(joins).map(point => `${x.at(point.x)},${y.at(point.y)}`).join(" "),
      }),
      points.map(point => mark(x.at(point.x), y.at(point.y), point.verdict, role ? 1.2 : size))));

  const shade = bands.map(([from, to]) =>
    svg("rect", { class: "band", x: x.at(from), width: x.at(to) - x.at(from), y: FRAME.top, height: FRAME.bottom - FRAME.top }));
  const ring = svg("circle", { class: "ring", r: 0 });
  const nearest = event => {
    const pointer = new DOMPoint(event.clientX, event.clientY).matrixTransform(canvas.getScreenCTM().inverse());
    const distance = point => Math.hypot(x.at(point.x) - pointer.x, y.at(point.y) - pointer.y);
    const best = points.reduce((a, b) => distance(b) < distance(a) ? b : a);
    return distance(best) < 24 ? best : null;
  };
  const hover = (event, point) => {
    furnish(ring, point ? { r: 7, cx: x.at(point.x), cy: y.at(point.y) } : { r: 0 }, []);
    canvas.style.cursor = point?.pick ? "pointer" : "";
    showTip(event, point?.tip);
  };
  const canvas = svg("svg", {
    viewBox: `0 0 ${FRAME.width} ${FRAME.height}`, role: "img", "aria-label": title,
    onmousemove: event => hover(event, nearest(event)),
    onmouseleave: event => hover(event, null),
    onclick: event => nearest(event)?.pick?.(),
  }, shade, gridOf(x, y, xTitle, limit), drawn, namesOf(series, x, y), ring);
  return canvas;
}

function chart(id, { caption, empty, ...plotted }) {
  const isEmpty = plotted.series.every(one => one.points.length === 0);
  return html("figure", { id }, html("figcaption", {}, plotted.title ? html("h3", {}, plotted.title) : null, html("p", {}, caption)),
    isEmpty ? html("div", { class: "empty" }, empty) : plot(plotted));
}
