// The frame in view and its marks: changing them, saving them, taking them back, and asking for suggestions.
import { $, api, loadImage, Refusal, sentence, sleep, toast } from "/shared/dom.js";
import { app, changed, latestOnly, send } from "./store.js";

const done = [], undone = [], outbox = [];
let sending = false, edits = 0;

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
export const isSaved = () => !outbox.length;
export const canUndo = () => done.length > 0;
export const canRedo = () => undone.length > 0;

function apply(frame, { task, frame: name, add, remove, finished }) {
  if (frame?.name !== name || frame.task !== task) return;
  const kept = frame.marks.filter((mark) => !remove.some((gone) => same(gone, mark)));
  frame.marks = [...kept, ...add.filter((mark) => !kept.some((had) => same(had, mark)))];
  frame.finished = finished ?? frame.finished;
  frame.suggestions = frame.suggestions.filter((found) => !add.some((mark) => same(mark.box, found.box)));
  frame.isFresh = false;
}

export const open = latestOnly(async (where) => {
  const waiting = outbox.map(({ change }) => change), task = app.state.plan.task;
  const { jpeg, ...facts } = await api(`frame?${new URLSearchParams(where)}`);
  const frame = { ...facts, task, image: await loadImage(`data:image/jpeg;base64,${jpeg}`), suggestions: [], isFresh: false };
  frame.marks = frame.marks.map((mark) => (mark.box ? { ...mark, box: mark.box.map(rounded) } : mark));
  for (const change of [...waiting, ...outbox.map(({ change }) => change)]) apply(frame, change);
  app.frame = frame;
  sessionStorage.setItem(app.state.id, frame.name);
  changed();
  suggest();
});

export const rounded = (share) => Math.round(Math.min(Math.max(share, 0), 1) * 1e5) / 1e5;

const suggest = latestOnly(async () => {
  const frame = app.frame, editsBefore = edits;
  if (!frame || outbox.length) return;
  const found = await api(`suggestions?${new URLSearchParams({ name: frame.name })}`).catch((error) => ({ problem: error.message }));
  const mask = found.mask && (await loadImage(`data:image/png;base64,${found.mask}`));
  if (editsBefore !== edits) return;
  Object.assign(frame, { suggestions: found.suggestions ?? [], agreed: found.agreed, problem: found.problem, mask, isFresh: true });
  changed();
});

// A change stays in the browser's storage until edgeelm has it on disk, so neither side's crash loses it.
function post(change) {
  const key = `${app.state.id}/${Date.now()}-${String(++edits).padStart(6, "0")}`;
  localStorage.setItem(key, JSON.stringify(change));
  outbox.push({ key, change });
  apply(app.frame, change);
  changed();
  flush();
}

async function flush() {
  if (sending) return;
  sending = true;
  while (outbox.length) {
    try {
      await send("change", outbox[0].change);
    } catch (error) {
      if (!(error instanceof Refusal && [400, 413].includes(error.status))) {
        Object.assign($("saved"), { textContent: error instanceof Refusal ? `Not saved: ${error.message}` : "Not saved yet: no answer", className: "bad" });
        await sleep(700);
        continue;
      }
      toast(sentence(error.message), true);
      if (app.frame) open({ name: app.frame.name });
    }
    localStorage.removeItem(outbox.shift().key);
  }
  sending = false;
  Object.assign($("saved"), { textContent: "Saved", className: "soft" });
  changed();
  suggest();
}

export function resendUnsaved() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(`${app.state.id}/`)).sort();
  outbox.push(...keys.map((key) => ({ key, change: JSON.parse(localStorage.getItem(key)) })));
  if (keys.length) return flush();
}

export function change({ add = [], remove = [], finished = null }) {
  const { task, name: frame } = app.frame;
  const back = { task, frame, add: remove, remove: add, finished: finished === null ? null : app.frame.finished };
  done.push({ forth: { task, frame, add, remove, finished }, back });
  undone.length = 0;
  post(done.at(-1).forth);
}

function travel(from, to, way) {
  const step = from.pop();
  if (!step) return;
  to.push(step);
  post(step[way]);
  if (step[way].frame !== app.frame.name) open({ name: step[way].frame });
}
export const undo = () => travel(done, undone, "back");
export const redo = () => travel(undone, done, "forth");
export const forgetHistory = () => (done.length = undone.length = 0);
