// Elements are only ever built here, from text nodes, so a name can never become markup.

export const $ = (id) => document.getElementById(id);
export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
export const number = (value) => value.toLocaleString("en");
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;

export function el(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

// Rebuilds only when `data` changes, so that polling never takes the focus or a click away.
const shown = new WeakMap();
export function render(node, data, build) {
  const key = JSON.stringify(data);
  if (shown.get(node) === key) return;
  shown.set(node, key);
  node.replaceChildren(...[build(data)].flat(2).filter(Boolean));
}

export const tableRows = (rows) =>
  rows.map(([name, ...cells]) => el("tr", {}, el("th", {}, name), cells.map((cell) => el("td", {}, cell))));

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function api(path, body, signal) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`/api/${path}`, { signal, ...(body === undefined ? {} : post) });
  if (response.status === 401) location.reload();
  if (response.ok) return response.json();
  throw new Refusal((await response.json().catch(() => ({}))).error ?? response.statusText, response.status);
}

let toastTimer;
export function toast(text, bad = false) {
  Object.assign($("toast"), { textContent: text, hidden: false, className: bad ? "bad" : "" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), bad ? 7000 : 2500);
}

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

addEventListener("unhandledrejection", (event) => {
  const refused = event.reason instanceof Refusal;
  if (!refused && !/fetch|load failed/i.test(event.reason?.message)) return;
  event.preventDefault();
  toast(refused ? sentence(event.reason.message) : "edgeelm does not answer.", true);
});

export async function loadImage(src) {
  const image = el("img", { src });
  await image.decode();
  return image;
}
