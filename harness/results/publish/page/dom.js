// Texts reach the page as text nodes only, since names and causes are the users' own.
function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(child => child || child === 0));
  return node;
}

function furnish(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  return fill(node, children);
}

const html = (tag, attributes = {}, ...children) => furnish(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const section = (id, title, ...children) => html("section", { id }, html("h2", {}, title), children);
const soft = (...children) => html("p", { class: "soft" }, children);
const badge = (tone, text = tone) => html("span", { class: `badge tinted ${tone}` }, text);
const breakable = name => name.split(/(?<=[_/])/).map(word => [word, html("wbr")]);
const table = (names, rows) => html("div", { class: "scrolls" }, html("table", {},
  html("thead", {}, html("tr", {}, names.map(name => html("th", { scope: "col" }, name)))), html("tbody", {}, rows)));

function command(text) {
  const code = html("code", {}, text);
  const copy = event => {
    // The clipboard API is missing on a page served over plain HTTP.
    getSelection().selectAllChildren(code);
    if (document.execCommand("copy")) event.target.textContent = "copied";
  };
  return html("div", { class: "command" }, code, html("button", { class: "plain", onclick: copy }, "copy"));
}

function showTip(event, text) {
  const tip = document.getElementById("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  tip.style.left = "0";
  const above = event.clientY + tip.offsetHeight + 24 > innerHeight;
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${event.clientY + (above ? -tip.offsetHeight - 12 : 16)}px`;
}

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), []);
    groups.get(keyOf(item)).push(item);
  }
  return groups;
}

const distinct = items => [...new Set(items)];
const whole = count => count.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const isFailure = verdict => ["fail", "crash", "timeout"].includes(verdict);

function brief(value) {
  if (value === Infinity) return "∞";
  const rounded = Number(value.toPrecision(3));
  return rounded === 0 || (rounded >= 1e-3 && rounded < 1e6) ? `${rounded}` : rounded.toExponential().replace("+", "");
}

function inUnits(value, step, units) {
  const power = Math.max(0, Math.min(units.length - 1, Math.floor(Math.log2(value) / Math.log2(step) + 1e-9)));
  return brief(value / step ** power) + units[power];
}

const duration = ns => inUnits(ns, 1000, [" ns", " µs", " ms", " s"]);
