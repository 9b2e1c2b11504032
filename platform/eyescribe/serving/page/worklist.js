// A pilot's page: its state, and what the clinician can do to it. Nothing that they typed is
// replaced without a question.
import { $ } from "./elements.js";
import { Refused, getJson, request } from "./service.js";
import { withStatement } from "./statements.js";
import { refusalText, switchLanguage, text } from "./texts.js";
import { BLANK } from "./view.js";
import { draw } from "./worklist-view.js";

const REFRESH_MS = 5000;

const state = { view: "list", list: null, summary: null, study: null, texts: {}, chosen: {}, images: {}, amending: false };
// A slow answer must not appear as another patient's.
let opened = 0;

const lastSignature = () => state.study.signatures.at(-1);
const startingText = ({ eye, draft }) => lastSignature()?.texts[eye] ?? draft ?? "";
const isEditable = () => state.amending || state.study.status === "open" || !lastSignature();
const hasUnsavedWork = () => Boolean(state.study?.drafts.some((one) => state.texts[one.eye] !== startingText(one)));
const route = (study, rest) => `worklist/${study.id}/${rest}`;

/** Nobody signs for an image that they cannot see. */
function canSign() {
  const { drafts } = state.study;
  const isWritten = ({ eye }) => state.texts[eye].trim() && state.texts[eye].search(BLANK) < 0;
  const isShown = ({ images }) => images.every((picture) => state.images[picture]);
  return drafts.length > 0 && drafts.every(isWritten) && drafts.every(isShown) && !state.signing && !state.choosing;
}

function redraw() {
  draw({ ...state, editable: state.study && isEditable(), canSign: state.study && canSign() }, actions);
}

function show(error) {
  if (!(error instanceof Refused)) throw error;
  state.needsToken = [401, 403].includes(error.status);
  state.error = state.needsToken && !sessionStorage.token ? null : () => refusalText(error);
}

/** Makes a listener that shows what went wrong, and then redraws. */
const action = (work) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  state.error = null;
  try {
    await work(event);
  } catch (error) {
    show(error);
  } finally {
    redraw();
  }
};

async function refresh() {
  Object.assign(state, { list: await getJson("worklist"), needsToken: false });
}

/** False if the clinician would rather keep their text. */
function close() {
  if (hasUnsavedWork() && !confirm(text("discardCase"))) return false;
  opened++;
  Object.values(state.images).forEach(URL.revokeObjectURL);
  Object.assign(state, { study: null, texts: {}, chosen: {}, images: {}, amending: false, view: "list" });
  return true;
}

/** Opening the same study again keeps what was typed for it. */
async function open(listed) {
  const own = ++opened, study = await getJson(route(listed, "openings"), {});
  if (own !== opened) return;
  const typed = state.study?.id === study.id && hasUnsavedWork() ? state.texts : {};
  Object.assign(state, { study, view: "study" });
  state.texts = Object.fromEntries(study.drafts.map((one) => [one.eye, typed[one.eye] ?? startingText(one)]));
  state.chosen = Object.fromEntries(study.drafts.map(({ eye, draft, statements }) => [eye, { choices: {}, draft, statements }]));
  state.amending = Object.keys(typed).length > 0;
  redraw();
  for (const picture of study.drafts.flatMap(({ images }) => images).filter((one) => !state.images[one])) {
    const image = await (await request(route(study, `images/${picture}`), null, "image/")).blob();
    if (own !== opened) return;
    state.images[picture] = URL.createObjectURL(image);
    redraw();
  }
}

/** An edited text only has the topic's blank filled, unless the clinician gives up their edits. */
async function choose({ eye, ...choice }) {
  const own = opened, before = state.chosen[eye], typed = state.texts[eye];
  const filled = withStatement(typed, [...typed.matchAll(BLANK)], choice), isEdited = typed !== before.draft;
  if (state.choosing || (isEdited && filled === typed && !confirm(text("discardEdits")))) return;
  const { [choice.topic]: _, ...others } = before.choices, choices = { ...others, [choice.topic]: choice.text };
  state.choosing = true;
  redraw();
  try {
    const { draft, statements } = await getJson(route(state.study, `drafts/${eye}`), { statements: JSON.stringify(choices) });
    if (own !== opened) return;
    state.chosen[eye] = { choices, draft, statements };
    state.texts[eye] = isEdited && filled !== typed ? filled : draft;
  } finally {
    state.choosing = false;
  }
}

const actions = {
  open: action((study) => close() && open(study)),
  type: (eye, value) => ((state.texts[eye] = value), redraw()),
  choose: action(choose),
};

$("sign").onclick = action(async () => {
  const { study } = state, own = opened;
  if (!confirm(text(lastSignature() ? "confirmAmendment" : "confirmSigning", study.patient.name, state.list.user))) return;
  state.signing = true;
  redraw();
  try {
    const signed = await getJson(route(study, "signatures"), { revision: study.revision, ...state.texts });
    if (own === opened) Object.assign(state, { study: signed, texts: { ...signed.signatures.at(-1).texts }, amending: false });
  } catch (error) {
    if (error.status === 409 && own === opened) await open(study);
    throw error;
  } finally {
    state.signing = false;
  }
  await refresh();
});
$("amend").onclick = action(() => (state.amending = true));
$("next").onclick = action(async () => {
  const { id } = state.study;
  if (!close()) return;
  await refresh();
  const next = state.list.studies.find((study) => study.status === "open" && study.id !== id);
  if (next) await open(next);
});
$("fhir").onclick = action(async () => {
  const { study } = state, report = await request(route(study, "fhir"), null, "application/fhir+json");
  const href = URL.createObjectURL(await report.blob());
  Object.assign(document.createElement("a"), { href, download: `report-${study.id}.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
});

$("show-list").onclick = action(() => close() && refresh());
$("show-summary").onclick = action(async () => {
  if (close()) Object.assign(state, { summary: await getJson("pilot"), view: "summary" });
});
$("sign-in").onsubmit = action(async () => {
  sessionStorage.token = $("token").value.trim();
  $("token").value = "";
  await refresh();
  if (state.study) await open(state.study);
});
$("sign-out").onclick = action(() => {
  if (!close()) return;
  sessionStorage.clear();
  Object.assign(state, { list: null, needsToken: true });
});
$("language").onclick = () => (switchLanguage(), redraw());
$("find").oninput = redraw;
window.onbeforeunload = (event) => {
  if (hasUnsavedWork()) event.preventDefault();
};

/** A message about what the clinician did stays. One about this refresh goes when it works again. */
async function keepFresh() {
  if (!document.hidden && !state.needsToken) {
    try {
      await refresh();
      if (state.error === state.refreshError) state.error = null;
    } catch (error) {
      show(error);
      state.refreshError = state.error;
    }
    redraw();
  }
  setTimeout(keepFresh, REFRESH_MS);
}

await action(refresh)();
setTimeout(keepFresh, REFRESH_MS);
