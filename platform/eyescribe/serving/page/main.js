// The state of one case, and what the clinician can do to it.
import { Refused, askModel, request } from "./service.js";
import { switchLanguage, text } from "./texts.js";
import { $, buildFlowTable, draw } from "./view.js";

const emptyCase = () => ({
  images: [], keywords: [], edited: false, predicted: [], reply: null,
  writing: false, outdated: false, imagesChanged: false, savedText: null,
});
const state = { models: [], model: null, threshold: null, ...emptyCase() };
// A slow answer must not appear beside another case, or replace a later answer.
let cases = 0, questions = 0;

const redraw = () => draw(state, actions);

/** Makes a listener that shows what went wrong, and then redraws. */
const action = (work) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  state.error = state.done = null;
  try {
    await work(event);
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    state.error = () => describe(error);
    if (error.status === 401) {
      state.needsToken = true;
      if (!sessionStorage.token) state.error = null;
    }
  } finally {
    redraw();
  }
};

function describe({ status, message }) {
  return [401, 503, "unreachable"].includes(status) ? text(status) : text("refused", message);
}

const draftIsEdited = () => state.reply && ![state.reply.report ?? "", state.savedText].includes($("report").value);
const mayDiscardDraft = () => !draftIsEdited() || confirm(text("discard"));
const flowInputs = () => [...$("flow").querySelectorAll("input")];
const files = () => state.images.map((image) => image.file);
const threshold = () => (state.threshold ? { threshold: state.threshold } : {});

function flow() {
  const given = flowInputs().filter((input) => state.model.reads_flow && input.value.trim());
  return given.length ? JSON.stringify(Object.fromEntries(given.map(({ name, value }) => [name, value]))) : "";
}

async function listModels() {
  const { models, saves_corrections } = await (await request("models")).json();
  const model = models.find(({ name }) => name === state.model?.name) ?? models[0];
  Object.assign(state, { models, model, savesCorrections: saves_corrections, needsToken: false });
  if (!model) state.error = () => text("noModels");
}

/** The model's answer, or null if the input has changed since. */
async function ask(route, fields) {
  const question = ++questions;
  state.writing = true;
  redraw();
  try {
    const answer = await askModel(state.model, route, { image: files(), ...threshold(), ...fields });
    return question === questions ? answer : null;
  } finally {
    if (question === questions) state.writing = false;
  }
}

function inputChanged(changes) {
  questions++;
  Object.assign(state, { outdated: true, writing: false }, changes);
}

async function write() {
  const keywords = state.edited ? state.keywords.join(",") : "", before = $("report").value;
  const reply = await ask("reports", { keywords, flow: flow(), explain: state.model.writes_reports });
  if (!reply || ($("report").value !== before && !mayDiscardDraft())) return;
  Object.assign(state, {
    reply, keywords: reply.keywords, predicted: reply.predicted_keywords,
    edited: reply.keyword_source === "expert", outdated: false, imagesChanged: false, savedText: null,
  });
  $("report").value = reply.report ?? "";
  if (reply.model.version !== state.model.version) await listModels(); // there was a release
}

async function writeUnlessEdited() {
  if (state.images.length && !draftIsEdited()) await write();
}

async function addImages(added) {
  const own = cases, refusals = [];
  for (const file of added) {
    try {
      const preview = await (await request("previews", { image: file })).blob();
      if (own !== cases) return;
      inputChanged({ images: [...state.images, { file, preview: URL.createObjectURL(preview) }], imagesChanged: true });
    } catch (error) {
      if (![413, 422].includes(error.status)) throw error;
      refusals.push(`${file.name}: ${error.message}`);
    }
  }
  if (refusals.length) state.error = () => text("refused", refusals.join(" "));
  if (refusals.length < added.length) await writeUnlessEdited();
}

function startCase() {
  cases++;
  for (const { preview } of state.images) URL.revokeObjectURL(preview);
  inputChanged(emptyCase());
  for (const input of [...flowInputs(), ...["keyword", "report", "patient", "eye"].map($)]) input.value = "";
}

const actions = {
  removeImage: action(async (image) => {
    const images = state.images.filter((other) => other !== image);
    if (!images.length) return mayDiscardDraft() && startCase();
    URL.revokeObjectURL(image.preview);
    inputChanged({ images, imagesChanged: true });
    await writeUnlessEdited();
  }),
  removeKeyword: action((keyword) => {
    inputChanged({ keywords: state.keywords.filter((other) => other !== keyword), edited: true });
  }),
};

$("sign-in").onsubmit = action(() => {
  sessionStorage.token = $("token").value.trim();
  $("token").value = "";
  return listModels();
});
$("language").onclick = () => (switchLanguage(), redraw());
$("reset").onclick = action(() => mayDiscardDraft() && startCase());
$("model").onchange = action(async () => {
  if (!mayDiscardDraft()) return;
  const model = state.models.find(({ name }) => name === $("model").value);
  inputChanged({ model, threshold: null, keywords: [], edited: false, predicted: [], reply: null });
  await writeUnlessEdited();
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
  if (state.model) action(() => addImages([...event.dataTransfer.files]))();
};

$("add-keyword").onsubmit = action(() => {
  const typed = $("keyword").value.split(/[,;，；、]/).map((part) => part.trim().toLowerCase()).filter(Boolean);
  $("keyword").value = "";
  if (typed.length) inputChanged({ keywords: [...new Set([...state.keywords, ...typed])], edited: true });
});
$("threshold").oninput = () => ($("threshold-value").textContent = state.threshold = $("threshold").value);
$("threshold").onchange = action(async () => {
  inputChanged();
  const answer = state.images.length && (await ask("keywords"));
  if (answer) Object.assign(state, { keywords: answer.keywords, predicted: answer.predicted_keywords, edited: false });
});
$("flow").oninput = action(() => inputChanged());
$("write").onclick = action(() => mayDiscardDraft() && write());

$("report").oninput = () => ($("done").textContent = state.done = "");
$("copy").onclick = action(() => {
  $("report").select();
  // navigator.clipboard is missing on plain HTTP, which is how a ward's network often serves.
  if (document.execCommand("copy")) state.done = "copied";
});
$("save-form").onsubmit = action(async () => {
  const report = $("report").value, own = cases;
  await askModel(state.model, "corrections", {
    image: files(), report, keywords: state.keywords.join(","), flow: flow(),
    patient_id: $("patient").value, eye: $("eye").value,
  });
  if (own === cases) Object.assign(state, { done: "saved", savedText: report });
});
window.onbeforeunload = (event) => {
  if (draftIsEdited()) event.preventDefault();
};

buildFlowTable();
action(listModels)();
