// The state of one case, and what the clinician can do to it. Nothing that they typed is replaced
// without a question, and whatever the page says is worked out from this state.
import { $ } from "./elements.js";
import { Refused, askModel, getJson, request } from "./service.js";
import { withStatement } from "./statements.js";
import { refusalText, switchLanguage, text } from "./texts.js";
import { BLANK, buildFlowTable, draw } from "./view.js";

const emptyCase = () => ({
  images: [], uploads: 0, threshold: null,
  // Keywords are the model's predicted ones, less those that were removed, and the typed ones.
  predicted: [], removed: [], typed: [], confirmed: null,
  choices: {}, // the clinician's statement for some topics, in the order in which they were chosen
  reply: null, askedWith: null, refusal: null, // the last answer, its input, and too many images
  base: null, // the answer that the editor's text began as
  writing: false, saving: false, saved: null, copied: null,
});
const state = { models: [], model: null, ...emptyCase() };
// A slow answer must not appear beside another case, or replace a later answer.
let cases = 0, questions = 0, uploaded = 0;

const flowInputs = () => [...$("flow").querySelectorAll("input")];
const files = () => state.images.map((image) => image.file);
const imageIds = () => state.images.map((image) => image.id).join();
const suggested = () => state.predicted.map(({ keyword }) => keyword).filter((one) => !state.removed.includes(one));
const ticked = () => (state.model.known_keywords.length ? [...new Set([...suggested(), ...state.typed])] : []);
/** A draft of statements has the findings that those state. */
const keywords = () => (state.reply?.statements.length ? state.reply.keywords : ticked());
const keywordsAreEdited = () => state.typed.length > 0 || suggested().length < state.predicted.length;
const keywordsAreConfirmed = () => state.confirmed === keywords().join();
const blanks = () => [...$("report").value.matchAll(BLANK)];
const textIsEdited = () => $("report").value !== (state.base?.text ?? "");

function flow() {
  const given = flowInputs().filter((input) => state.model.reads_flow && input.value.trim());
  return given.length ? JSON.stringify(Object.fromEntries(given.map(({ name, value }) => [name, value]))) : "";
}

/** All that a draft depends on. */
const input = () => JSON.stringify([state.model.name, imageIds(), $("eye").value, ticked(), flow(), state.threshold, state.choices]);

/** All that a save stores. A keyword that the model suggested is a label only once it is confirmed. */
const correction = () => ({
  report: $("report").value, flow: flow(), patient_id: $("patient").value, eye: $("eye").value,
  keywords: (keywordsAreConfirmed() ? keywords() : state.typed).join(","), author: $("author").value,
});
const snapshot = () => JSON.stringify([state.model.name, imageIds(), correction()]);

function hasUnsavedWork() {
  const fields = [...flowInputs(), $("keyword"), $("patient")];
  const typed = textIsEdited() || state.typed.length || Object.keys(state.choices).length || fields.some((field) => field.value.trim());
  return Boolean(state.model && typed && state.saved !== snapshot());
}

function redraw() {
  const derived = state.model && {
    keywords: keywords(), edited: keywordsAreEdited(), isConfirmed: keywordsAreConfirmed(),
    outdated: Boolean(state.reply) && state.askedWith !== input(),
    imagesChanged: state.reply?.images !== imageIds(),
    textIsEdited: textIsEdited(), blanks: blanks(),
    done: [
      state.saving ? "savingNow" : state.saved === snapshot() && "saved",
      state.copied === $("report").value && "copied",
    ].filter(Boolean),
  };
  draw({ ...state, ...derived }, actions);
}

/** Makes a listener that shows what went wrong, and then redraws. */
const action = (work) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  state.error = null;
  try {
    await work(event);
  } catch (error) {
    state.error = () => refusalText(error);
    if (error.status === 401) {
      state.needsToken = true;
      if (!sessionStorage.token) state.error = null;
    }
    if (!(error instanceof Refused)) throw error;
  } finally {
    redraw();
  }
};

async function listModels() {
  const { models, saves_corrections, has_worklist } = await getJson("models");
  const model = models.find(({ name }) => name === state.model?.name) ?? models[0];
  Object.assign(state, { models, model, savesCorrections: saves_corrections, hasWorklist: has_worklist, needsToken: false });
  if (!model) state.error = () => text("noModels");
}

/** The model's answer, or null if the input has changed since. */
async function ask(route, fields) {
  const question = ++questions, asked = input();
  const threshold = state.threshold ? { threshold: state.threshold } : {};
  const anyway = state.images.every((image) => image.accepted);
  Object.assign(state, { writing: true, refusal: null });
  redraw();
  try {
    const answer = await askModel(state.model, route, { image: files(), anyway, flow: flow(), ...threshold, ...fields });
    return question === questions && asked === input() ? answer : null;
  } catch (error) {
    if (question !== questions) return null;
    if (error.code !== "many_images") throw error;
    state.refusal = error;
    return null;
  } finally {
    if (question === questions) state.writing = false;
  }
}

async function write() {
  if (!state.images.length) return;
  if (state.typed.length || state.removed.length) await suggest(); // the edits apply to those
  const own = keywordsAreEdited() && state.model.known_keywords.length;
  const given = own ? { keywords: ticked().join(","), no_keywords: true } : {};
  const reply = await ask("reports", { ...given, statements: JSON.stringify(state.choices), eye: $("eye").value, evidence: state.model.decides_findings });
  if (!reply) return;
  // A decoder's note is part of the text, so that it is copied with it.
  const shown = [reply.report, reply.note].filter(Boolean).join("\n");
  Object.assign(state, { reply: { ...reply, text: shown, images: imageIds() }, predicted: reply.predicted_keywords });
  state.askedWith = input();
  if (!textIsEdited()) useDraft();
  if (reply.model.version !== state.model.version) await listModels(); // there was a release
}

async function suggest() {
  const answer = state.images.length && state.model.known_keywords.length && (await ask("keywords"));
  if (answer) state.predicted = answer.predicted_keywords;
}

function useDraft() {
  state.base = state.reply;
  $("report").value = state.reply?.text ?? "";
}

/** The model's own text must not outlive what it was written for. An edited one stays. */
function dropDraft() {
  questions++;
  Object.assign(state, { reply: null, refusal: null, predicted: [], choices: {}, writing: false });
  if (!textIsEdited()) useDraft();
}

async function addImages(added) {
  const own = cases, refusals = [];
  state.uploads += added.length;
  redraw();
  try {
    for (const file of added) {
      try {
        const preview = await (await request("previews", { image: file }, "image/")).blob();
        if (own !== cases) return;
        state.images = [...state.images, { file, id: ++uploaded, preview: URL.createObjectURL(preview) }];
        dropDraft();
        redraw();
      } catch (error) {
        if (![413, 422].includes(error.status)) throw error;
        refusals.push([file.name, error]);
      }
    }
  } finally {
    if (own === cases) state.uploads -= added.length;
  }
  if (refusals.length) state.error = () => refusals.map(([name, error]) => `${name}: ${refusalText(error)}`).join(" ");
  if (refusals.length < added.length) await write();
}

const actions = {
  removeImage: action(async (image) => {
    URL.revokeObjectURL(image.preview);
    state.images = state.images.filter((other) => other !== image);
    dropDraft();
    await write();
  }),
  removeKeyword: action((keyword) => {
    state.typed = state.typed.filter((other) => other !== keyword);
    state.removed = [...state.removed, keyword];
  }),
  tick: action(async ({ finding, scale, ticked }) => {
    // The grades of one scale exclude each other, and so do those of a sign, such as (+) and (-).
    const sign = (name) => name.replace(/\([-+±]+\)$/, "");
    const isRival = (other) => (scale && other.scale === scale) || sign(other.finding) === sign(finding);
    const rivals = state.reply.findings.filter((other) => ticked && isRival(other));
    const cleared = [finding, ...rivals.map((other) => other.finding)];
    state.removed = [...new Set([...state.removed, ...cleared])];
    state.typed = [...state.typed.filter((other) => !cleared.includes(other)), ...(ticked ? [finding] : [])];
    await write();
  }),
  choose: action(async (choice) => {
    delete state.choices[choice.topic];
    state.choices[choice.topic] = choice.text;
    if (textIsEdited()) $("report").value = withStatement($("report").value, blanks(), choice);
    await write();
  }),
  fill: action(({ number, value }) => {
    const blank = blanks()[number];
    if (blank && value) $("report").setRangeText(value, blank.index, blank.index + blank[0].length);
  }),
};

$("sign-in").onsubmit = action(() => {
  sessionStorage.token = $("token").value.trim();
  $("token").value = "";
  return listModels();
});
$("language").onclick = () => (switchLanguage(), redraw());
$("reset").onclick = action(() => {
  if (hasUnsavedWork() && !confirm(text("discardCase"))) return;
  cases++, questions++;
  for (const { preview } of state.images) URL.revokeObjectURL(preview);
  Object.assign(state, emptyCase());
  for (const field of [...flowInputs(), ...["keyword", "report", "patient", "eye"].map($)]) field.value = "";
});
$("model").onchange = action(async () => {
  Object.assign(state, { model: state.models.find(({ name }) => name === $("model").value), threshold: null });
  if (state.model.decides_findings) state.typed = state.typed.filter((one) => state.model.known_keywords.includes(one));
  for (const image of state.images) image.accepted = false;
  dropDraft();
  await write();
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

/** Also before writing and saving, since a keyword that is still in its box was meant too. */
function takeTypedKeywords() {
  const typed = $("keyword").value.split(/[,;，；、]/).map((part) => part.trim().toLowerCase()).filter(Boolean);
  $("keyword").value = "";
  state.typed = [...new Set([...state.typed, ...typed])];
}
$("add-keyword").onsubmit = action(takeTypedKeywords);
$("threshold").oninput = () => ((state.threshold = $("threshold").value), redraw());
$("threshold").onchange = action(suggest);
$("write").onclick = action(() => (takeTypedKeywords(), write()));
$("anyway").onclick = action(() => {
  for (const image of state.images) image.accepted = true;
  return write();
});

for (const id of ["flow", "report", "patient"]) $(id).oninput = redraw;
$("eye").onchange = action(write);
$("author").value = sessionStorage.author ?? "";
$("author").oninput = () => ((sessionStorage.author = $("author").value), redraw());
$("confirm").onchange = () => ((state.confirmed = $("confirm").checked ? keywords().join() : null), redraw());
$("use-draft").onclick = action(() => confirm(text("discardText")) && useDraft());
$("copy").onclick = action(() => {
  // navigator.clipboard is missing on plain HTTP, which is how a ward's network often serves.
  // The text is not selected for this, or the next key would replace all of it.
  const put = (event) => (event.clipboardData.setData("text/plain", $("report").value), event.preventDefault());
  document.addEventListener("copy", put);
  if (document.execCommand("copy")) state.copied = $("report").value;
  document.removeEventListener("copy", put);
});
$("save-form").onsubmit = action(async () => {
  if (state.saving) return;
  takeTypedKeywords();
  // A text that was edited for other images may be another patient's.
  const forOthers = state.base?.report && state.base.images !== imageIds();
  if (forOthers && !confirm(text("otherImages"))) return;
  const own = cases, sent = snapshot(), draft = state.base?.report ? state.base : state.reply;
  const history = { draft: draft?.report ?? "", model_version: draft?.model.name === state.model.name ? draft.model.version ?? "" : "" };
  state.saving = true;
  redraw();
  try {
    await askModel(state.model, "corrections", { image: files(), ...correction(), ...history });
    if (own === cases) state.saved = sent;
  } finally {
    if (own === cases) state.saving = false;
  }
});
window.onbeforeunload = (event) => {
  if (hasUnsavedWork()) event.preventDefault();
};

buildFlowTable();
action(listModels)();
