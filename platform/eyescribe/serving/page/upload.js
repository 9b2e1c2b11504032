// The page for a clinician's own images: one case, its editor, and copying or saving the report.
import { Case } from "./case.js";
import { Editor } from "./editor.js";
import { $, button, element, percent, refill, setValue } from "./elements.js";
import { getJson } from "./service.js";
import { action, ask, redraw, showError, start } from "./shell.js";
import { nameOf, refusalText, text } from "./texts.js";
import { Work, forgetFiles } from "./work.js";

const ARTERIES = ["oa", "cra", "pca"], INDICES = ["psv", "edv", "ri"];

let service, work, own, isSaving = false, copied = null;
const editor = new Editor((report, wanted) => (report === own.work.report ? own.redraft(report, wanted) : null));

/** Makes a listener whose request shows as under way. */
const asking = (begin) => action((event) => {
  const answered = begin(event);
  redraw();
  return answered;
});

/** Makes a listener that changes the input, and asks for its draft. */
const rewriting = (change = () => {}) => asking(() => (change(), write()));

/** Why the report cannot be copied or saved now, as the key of a text. */
function obstacle() {
  if (own.uploads) return "uploading";
  if (own.isWriting || editor.pending) return "writing";
  if (!own.answer || own.answered !== own.input) return "outdated";
  return own.model.writes_reports ? own.work.report.obstacle(own.kept.eye) : null;
}

function draw() {
  if (!own) return;
  work.set("case", own.stored());
  const { model, answer, kept, doubt } = own, { report } = own.work, hasImages = kept.tickets.length > 0;
  document.querySelector("main").hidden = $("case").hidden = false;
  $("to-worklist").hidden = !service.has_worklist;
  refill($("model"), [service.models, model.name], () => service.models.map((one) => new Option(nameOf(one), one.name, false, one.name === model.name)));
  setValue($("eye"), kept.eye);
  setValue($("patient"), kept.patient);
  refill($("names"), kept.tickets, () => kept.tickets.map((ticket) => chip(ticket.name, () => removeImage(ticket))));
  // Each doubt has a question of its own: that images are of one eye says nothing of their kind.
  const alarms = doubt ? [{ sentence: refusalText(doubt), label: text("oneEye"), onclick: rewriting(() => (own.kept.ofOneEye = own.images)) }]
    : answer?.abstained ? [{ label: text("anyway"), onclick: rewriting(() => (own.work.anyway = own.images)) }] : [];
  editor.node.classList.toggle("empty", !hasImages);
  editor.draw({
    report, answer, alarms, sources: own.sources, title: text(hasImages ? "draft" : "images"), label: text("edit"),
    hasText: model.writes_reports && Boolean(answer || report.text),
  });
  drawKeywords();
  $("flow-part").hidden = !model.reads_flow;
  for (const input of $("flow").querySelectorAll("input")) setValue(input, kept.flow[input.name] ?? "");

  const reason = obstacle(), isSaved = kept.saved === own.snapshot;
  $("write").hidden = !hasImages || Boolean(doubt) || reason !== "outdated";
  $("finish").hidden = !hasImages && !own.uploads;
  $("copy").hidden = !model.writes_reports;
  $("copy").disabled = Boolean(reason);
  $("saving").hidden = $("save").hidden = !service.saves_corrections || !hasImages;
  $("save").disabled = Boolean(reason) || isSaving;
  $("naming").hidden = Boolean(service.user);
  const done = [isSaving ? "savingNow" : isSaved && "saved", copied === own.snapshot && "copied"];
  $("status").textContent = (reason ? [!doubt && reason] : done).filter(Boolean).map((key) => text(key)).join(" ");
  $("status").classList.toggle("busy", isSaving || ["uploading", "writing"].includes(reason));
  $("written-by").textContent = answer ? text("draftedBy", nameOf(answer.model)) : "";
}

function drawKeywords() {
  const { model, keywords } = own, { predicted, threshold, confirmed } = own.work;
  $("confirming").hidden = !model.known_keywords.length;
  $("confirm").checked = confirmed === keywords.join();
  $("keyword-part").hidden = !model.known_keywords.length || model.decides_findings;
  $("keyword-source").textContent = own.keywordsAreEdited ? text("expert") : own.answer ? text(keywords.length ? "predicted" : "none") : "";
  refill($("known"), model.known_keywords, () => model.known_keywords.map((keyword) => new Option("", keyword)));
  setValue($("threshold"), ($("threshold-value").textContent = threshold ?? model.threshold));
  refill($("chips"), [keywords, predicted], () => keywords.map((keyword) => {
    const probability = predicted.find((one) => one.keyword === keyword)?.probability;
    return chip(keyword, rewriting(() => {
      own.work.typed = own.work.typed.filter((other) => other !== keyword);
      if (probability !== undefined) own.work.removed.push(keyword);
    }), probability !== undefined && element("small", {}, percent(probability)));
  }));
}

const chip = (name, remove, detail) =>
  element("li", { keyword: name }, name, detail, Object.assign(button("×", remove), { ariaLabel: text("remove", name) }));

async function write() {
  const { model } = own;
  await own.write();
  const version = own.answer?.model.version;
  if (own.answer && own.model === model && version !== model.version) { // there was a release
    service = await getJson("models");
    own.model = service.models.find(({ name }) => name === own.model.name) ?? own.model;
  }
}

/** False if the clinician would rather keep their work. */
async function newCase(tickets = []) {
  if (own.hasUnsavedWork && !(await ask(element("p", {}, text("discardCase")), "newCase"))) return false;
  own = own.successor(tickets);
  $("keyword").value = "";
  return true;
}

const removeImage = action(async (ticket) => {
  if (!own.endsWithout(ticket)) own.remove([ticket]);
  else if (!(await newCase(own.kept.tickets.filter((other) => other !== ticket)))) return;
  await rewriting()();
});

async function addImages(files) {
  if (!files.length) return;
  if (own.images && (own.hasWork || own.kept.saved || copied === own.snapshot)) {
    const whose = await ask(element("p", {}, text("whoseImages")), "newCase", "sameEye");
    if (!whose || (whose === "newCase" && !(await newCase()))) return;
  }
  const target = own, refusals = [];
  target.uploads++;
  try {
    for (const file of files) {
      redraw();
      await target.add(file).catch((refusal) => {
        if (![413, 422].includes(refusal.status)) throw refusal;
        refusals.push([file.name, refusal]);
      });
      if (target !== own) return target.successor([]);
    }
  } finally {
    target.uploads--;
  }
  if (refusals.length < files.length) await rewriting()();
  if (refusals.length) showError(() => refusals.map(([name, refusal]) => `${name}: ${refusalText(refusal)}`).join(" "));
}

/** Also before writing, since a keyword that is still in its box was meant too. */
function takeTypedKeywords() {
  const typed = $("keyword").value.split(/[,;，；、]/).map((part) => part.trim().toLowerCase()).filter(Boolean);
  $("keyword").value = "";
  own.work.typed = [...new Set([...own.work.typed, ...typed])];
}

$("reset").onclick = action(() => newCase());
$("model").onchange = asking(() => {
  own.model = service.models.find(({ name }) => name === $("model").value);
  own.forgetAnswer();
  return write();
});
$("files").onchange = action(() => {
  const chosen = [...$("files").files];
  $("files").value = ""; // or the same file could not be chosen again
  return addImages(chosen);
});
// On the whole page: a file that missed the box would replace it, and the draft with it.
const bringsFiles = (event) => event.dataTransfer.types.includes("Files");
document.ondragover = (event) => !bringsFiles(event);
document.ondrop = (event) => {
  if (!bringsFiles(event)) return;
  event.preventDefault();
  if (own && !document.querySelector("dialog")) action(() => addImages([...event.dataTransfer.files]))();
};
$("eye").onchange = asking(() => own.changeEye($("eye").value));
$("patient").oninput = () => ((own.kept.patient = $("patient").value), redraw());
$("flow").oninput = ({ target }) => ((own.kept.flow[target.name] = target.value), redraw());
$("add-keyword").onsubmit = $("write").onclick = rewriting(takeTypedKeywords);
$("threshold").oninput = () => ((own.work.threshold = $("threshold").value), redraw());
$("threshold").onchange = $("flow").onchange = rewriting();
$("author").oninput = () => work.set("author", $("author").value);
$("confirm").onchange = () => ((own.work.confirmed = $("confirm").checked ? own.keywords.join() : null), redraw());
$("copy").onclick = action(() => {
  // navigator.clipboard is missing on plain HTTP. The text is not selected for this, or the next
  // key would replace all of it.
  const put = (event) => (event.clipboardData.setData("text/plain", own.work.report.text), event.preventDefault());
  document.addEventListener("copy", put);
  if (document.execCommand("copy")) copied = own.snapshot;
  document.removeEventListener("copy", put);
});
$("save").onclick = asking(async () => {
  if ($("keyword").value.trim()) await (takeTypedKeywords(), write());
  if (obstacle()) return;
  const target = own, sent = own.snapshot;
  isSaving = true;
  try {
    await target.save($("author").value);
    target.kept.saved = sent;
  } finally {
    isSaving = false;
  }
});
window.onbeforeunload = (event) => {
  if (own?.hasUnsavedWork && own.kept.tickets.some(({ isKept }) => !isKept)) event.preventDefault();
};

for (const artery of ARTERIES) {
  const heading = element("th", { scope: "row" });
  heading.dataset.text = artery;
  const input = (index) => element("input", { name: `${artery}_${index}`, ariaLabel: `${artery} ${index}`.toUpperCase(), inputMode: "decimal", autocomplete: "off", maxLength: 20 });
  $("flow").tBodies[0].append(element("tr", {}, heading, ...INDICES.map((index) => element("td", {}, input(index)))));
}
editor.below.images.append($("below-images"));
editor.below.text.append($("below-text"));
document.querySelector("main").prepend(editor.node);

start(async () => {
  service = await getJson("models");
  if (!service.models.length) return showError(() => text("noModels"));
  work = new Work(service.user);
  $("author").value = work.get("author") ?? "";
  const kept = work.get("case"), model = service.models.find(({ name }) => name === kept?.model) ?? service.models[0];
  own = (kept && (await Case.restored(model, kept))) || new Case(model);
  forgetFiles([]);
  await rewriting()();
}, draw);
