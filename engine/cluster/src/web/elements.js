// Makes and updates elements. Text from a job only ever becomes a text node.
"use strict";

const SHAPES = new Set(["svg", "g", "rect", "path", "text", "title"]);

function make(tag, attributes, ...children) {
  const element = SHAPES.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.append(...children.flat(Infinity));
  return element;
}

/** Makes one element like another, and touches only what differs. So selections and scrolling stay. */
function update(old, wanted) {
  const keyOf = (node) => node.dataset?.key;
  const keys = new Set([...wanted.childNodes].map(keyOf));
  [...old.childNodes].filter((node) => keyOf(node) && !keys.has(keyOf(node))).forEach((node) => node.remove());
  const byKey = new Map([...old.childNodes].filter(keyOf).map((node) => [keyOf(node), node]));
  let next = old.firstChild;
  for (const child of [...wanted.childNodes]) {
    const isAlike = next?.nodeName === child.nodeName && !keyOf(next);
    const kept = keyOf(child) ? byKey.get(keyOf(child)) : isAlike && next;
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept || child, next);
    if (kept instanceof Text) {
      if (kept.data !== child.data) kept.data = child.data;
    } else if (kept) {
      kept.getAttributeNames().filter((name) => !child.hasAttribute(name)).forEach((name) => kept.removeAttribute(name));
      for (const { name, value } of child.attributes) {
        if (kept.getAttribute(name) !== value) kept.setAttribute(name, value);
      }
      update(kept, child);
    }
  }
  while (next) {
    const unwanted = next;
    next = next.nextSibling;
    unwanted.remove();
  }
}

const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const lasting = (duration) => duration.secs + duration.nanos / 1e9;
const moment = (time) => time.secs_since_epoch + time.nanos_since_epoch / 1e9;
const clock = (time) => new Date(moment(time) * 1000).toLocaleTimeString();
const seconds = (count) => (count < 1 ? `${Math.round(count * 1000)} ms` : `${count.toFixed(1)} s`);
const stateOf = ({ state }) => make("span", { class: state.toLowerCase() }, state);

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** The last column takes the room that is left. In a narrow window it gets a line of its own. */
function table(rows, columns, keyOf = (_, number) => `row ${number}`) {
  const all = Object.entries(columns);
  const place = (at) => (at === all.length - 1 ? "wide" : "");
  const cell = (row, number) => ([name, value], at) => make("td", { class: place(at), "data-name": name }, value(row, number));
  const header = make("tr", { class: "names" }, all.map(([name]) => make("th", {}, name)));
  const body = rows.map((row, number) => make("tr", { "data-key": keyOf(row, number) }, all.map(cell(row, number))));
  return rows.length ? make("table", {}, header, body) : make("p", { class: "empty" }, "None");
}

const section = (title, ...content) => make("section", { "data-key": title }, make("h2", {}, title), content);
