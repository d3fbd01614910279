// Starts the page, and holds what its steps share: the tabs, the keys, the progress bar and exporting.
import { $, el, sentence, sleep, toast } from "/shared/dom.js";
import { filmKeys, goTo, showLive } from "./film.js";
import { layoutTool } from "./line.js";
import { markingKeys } from "./marking.js";
import { isSaved, open, resendUnsaved } from "./marks.js";
import { sortingKeys } from "./sorting.js";
import { redraw, stage, zoomBy } from "./stage.js";
import { app, changed, planned, refresh, send, watch } from "./store.js";
import { boxTool, brushTool } from "./tools.js";

const stageKeys = { ...filmKeys, "+": () => zoomBy(1.5), "=": () => zoomBy(1.5), "-": () => zoomBy(1 / 1.5), 0: () => zoomBy(0) };
const KEYS = { mark: { ...stageKeys, ...markingKeys }, sort: sortingKeys, line: stageKeys };
const HELD = { " ": "panning", h: "bare" };
let exporting = false, wasDoing = "";

function showStep() {
  const wanted = location.hash.slice(1);
  app.step = !app.state.source ? "sort" : Object.hasOwn(KEYS, wanted) ? wanted : "mark";
  for (const part of document.querySelectorAll("[data-steps]")) part.hidden = !part.dataset.steps.includes(app.step);
  for (const step in KEYS) Object.assign($(`to-${step}`), { ariaCurrent: step === app.step ? "step" : null, hidden: !app.state.source });
  changed();
}

function showExport({ folder, files, command, notes }) {
  $("export-result").replaceChildren(el("div", { className: "stack" },
    el("h3", {}, "Exported"),
    el("p", {}, `${new Intl.ListFormat("en").format(files)} ${files.length > 1 ? "are" : "is"} in ${folder}.`),
    command && [el("p", {}, "Run it, with the operator's page:"), el("code", {}, command)],
    notes.map((note) => el("p", {}, note)),
  ));
  $("exported").showModal();
}

watch(() => {
  const { state } = app, job = state.jobs.clip;
  document.title = `${state.source ?? "Gallery"} · edgeelm teach`;
  $("source").textContent = state.source ?? "A line's pictures";
  stage.tool = app.step === "line" ? layoutTool : app.frame?.task === "areas" ? brushTool : boxTool;
  redraw();
  $("job").hidden = !job.doing;
  $("job-text").textContent = `${job.doing}…`;
  job.share ? ($("job-share").value = job.share) : $("job-share").removeAttribute("value");
  $("export").disabled = $("count").disabled = $("collect").disabled = $("record").disabled = Boolean(job.doing);
  const ended = !job.doing && (wasDoing || exporting);
  if (ended && job.error) toast(sentence(job.error), true);
  else if (ended && exporting && state.exported) showExport(state.exported);
  else if (ended && wasDoing === "Filming") goTo(state.frames - 1);
  wasDoing = job.doing;
  exporting &&= !ended;
});

$("export").onclick = async () => {
  while (!isSaved()) await sleep(50);
  await planned();
  await send("export");
  exporting = true;
  changed();
};
$("stop").onclick = () => ((exporting = false), send("stop"));
$("help").onclick = () => $("shortcuts").showModal();

onkeydown = onkeyup = (event) => {
  const isTyping = event.target.matches("select, dialog *, input:not([type=range])"), pressed = event.type === "keydown";
  let key = event.key?.toLowerCase();
  if (!app.state || event.altKey || (isTyping && pressed)) return;
  if ((key === "enter" || key === " ") && event.target.matches("button, a") && pressed) return;
  if (event.ctrlKey || event.metaKey) key = key === "y" || (key === "z" && event.shiftKey) ? "redo" : key === "z" ? "undo" : null;
  if (key in HELD) (stage[HELD[key]] = pressed), redraw();
  const action = key === "?" ? $("help").onclick : /^[1-9]$/.test(key) ? () => KEYS[app.step].digit?.(Number(key)) : KEYS[app.step][key];
  if (pressed && action) event.preventDefault(), action(event);
};
// A button that kept the focus after a click would take Enter and Space from the shortcuts.
addEventListener("click", (event) => event.detail && event.target.closest("button, a")?.blur());

await refresh();
onhashchange = showStep;
showStep();
await resendUnsaved();
if (app.state.source) {
  const name = sessionStorage.getItem(app.state.id) ?? app.state.marked[0]?.name;
  await open(name ? { name } : { number: 0 }).catch(() => open({ number: 0 }));
  if (app.state.is_camera && app.state.frames < 2) showLive();
}
for (;;) {
  await sleep(Object.values(app.state.jobs).some((job) => job.doing) ? 300 : 1500);
  await refresh().catch(() => {});
}
