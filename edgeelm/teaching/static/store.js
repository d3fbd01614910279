// What every part of the page knows, and the one way to have it drawn again.
import { api } from "/shared/dom.js";

export const app = { state: null, frame: null, step: "mark" };
const watchers = [];

export const watch = (watcher) => watchers.push(watcher);
export const changed = () => app.state && watchers.forEach((watcher) => watcher());
export const paintsAreas = () => app.state.plan.task === "areas";

// Answers can overtake each other, so the state is that of the latest request to change it.
let writes = 0, inFlight = 0;
export async function send(path, body = null) {
  const mine = ++writes;
  inFlight++;
  try {
    const state = await api(path, body);
    if (mine === writes) app.state = state;
  } finally {
    inFlight--;
    changed();
  }
}

export async function refresh() {
  const before = writes, state = await api("state");
  if (before === writes && !inFlight) app.state = state;
  changed();
}

let planning = Promise.resolve();
export function replan(changes) {
  planning = planning.catch(() => {}).then(() => send("plan", { ...app.state.plan, ...(changes.call?.(null, app.state.plan) ?? changes) }));
  return planning;
}
export const planned = () => planning.catch(() => {});

// Runs `work` one call at a time, and skips all but the latest of those that wait.
export function latestOnly(work) {
  let running = false, next = null;
  return async (...given) => {
    next = given;
    if (running) return;
    running = true;
    try {
      while (next) {
        const now = next;
        next = null;
        await work(...now);
      }
    } finally {
      running = false;
    }
  };
}

const PALETTE = ["#3ddc84", "#5ab0ff", "#ffaa50", "#f096e6", "#f0eb6e", "#78e1dc", "#ff828c", "#b4aaff", "#c8a078", "#ff5ac8"];
export const colourOf = (classId) => PALETTE[classId % PALETTE.length];
