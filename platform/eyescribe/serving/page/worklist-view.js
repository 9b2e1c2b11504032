// Draws a pilot's page. Text enters it only as text nodes, never as markup.
import { $, element, refill } from "./elements.js";
import { drawStatements } from "./statements.js";
import { text, translatePage, warningsOf } from "./texts.js";
import { BLANK, drawBlankBoxes, nameOf, triageMark } from "./view.js";

const DONE_SHOWN = 20;
const MEASURES = ["drafts", "withheld", "compared", "unchanged", "edit_distance", "findings_added", "findings_removed", "urgent_missed", "seconds_to_sign"];

const items = (node, lines) => refill(node, lines, () => lines.map((line) => element("li", {}, line)));
const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, ...[cell].flat())));
const when = (time) => new Date(time).toLocaleString(document.documentElement.lang, { dateStyle: "medium", timeStyle: "short" });
const urgentMarks = (findings) => findings.map((finding) => element("mark", { className: "urgent" }, text("urgent", finding)));

export function draw(state, actions) {
  translatePage();
  $("error").textContent = state.error?.() ?? "";
  $("sign-in").hidden = !state.needsToken;
  const view = state.needsToken || !state.list ? null : state.view;
  for (const id of ["list", "study", "summary"]) $(id).hidden = view !== id;
  for (const id of ["show-list", "show-summary", "sign-out"]) $(id).hidden = !view;
  $("user").textContent = view ? state.list.user : "";
  if (view) ({ list: drawList, study: drawStudy, summary: drawSummary })[view](state, actions);
}

function drawList({ list }, actions) {
  items($("problems"), [...(list.shadow ? [text("shadow")] : []), ...list.warnings]);
  const wanted = $("find").value.trim().toLowerCase();
  const found = list.studies.filter(({ patient, accession }) => `${patient.name} ${patient.id} ${accession}`.toLowerCase().includes(wanted));
  const open = found.filter(({ status }) => status === "open").length, shown = found.slice(0, open + DONE_SHOWN);
  refill($("studies"), shown, () => shown.map((study) => {
    const status = study.status !== "open" ? element("small", {}, text(`status_${study.status}`, study.signer))
      : [...urgentMarks(study.urgent), triageMark(study.triage), study.withheld || !study.eyes.length ? text("noDraft") : text("status_open")];
    const name = element("button", { onclick: () => actions.open(study) }, study.patient.name || "–");
    return row("td", [name, study.patient.id, study.day, study.eyes.map((eye) => text(`${eye}Eye`)).join(", "), status]);
  }));
  $("rest").textContent = found.length > shown.length ? text("older", found.length - shown.length) : open ? "" : text("nothingOpen");
}

function drawStudy(state, actions) {
  const { study, list, editable, canSign } = state, { patient, signatures } = study;
  const latest = list.studies.find(({ id }) => id === study.id);
  $("who").textContent = `${patient.name} · ${patient.id}`;
  $("about").textContent = text("about", patient.born || "–", patient.sex || "–", study.day, study.accession || "–");
  $("written-by").textContent = text("draftedBy", nameOf({ name: study.model, version: study.version }));
  items($("notes"), [
    ...study.readers.map(({ user, time }) => text("alsoOpened", user, when(time))),
    ...(study.has_own_report ? [text("ownReport")] : []),
    ...(signatures.length && study.status === "open" ? [text("newImages")] : []),
    ...study.held.map((reason) => text("heldImage", reason)),
  ]);
  refill($("eyes"), [study.id, study.drafts], () => study.drafts.map((one) => eyeCard(one, actions)));
  study.drafts.forEach((one, n) => drawEye($("eyes").children[n], one, state, actions));

  const areSent = latest?.status === "sent" && new Date(latest.changed) >= new Date(study.changed);
  refill($("signatures"), [signatures, areSent], () => signatures.map(({ signer, time, texts, sent }, n) => element(
    "div", { className: "card" },
    element("h2", {}, text(n ? "amendedBy" : "signedBy", signer, when(time)), " ", element("small", {}, text(sent || areSent ? "inArchive" : "waitsForArchive"))),
    ...Object.entries(texts).map(([eye, report]) => element("p", {}, element("small", {}, text(`${eye}Eye`), " "), report)),
  )));
  $("sign").textContent = text(signatures.length ? "signAmendment" : "signReport");
  $("sign").hidden = !editable;
  $("sign").disabled = !canSign;
  $("amend").hidden = editable;
  $("fhir").hidden = !signatures.length;
}

function eyeCard({ eye, images, draft, urgent, ...rest }, actions) {
  const label = text(`${eye}Eye`);
  const editor = element("textarea", { rows: 8, ariaLabel: label, spellcheck: false, autocomplete: "off" });
  editor.oninput = () => actions.type(eye, editor.value);
  const warnings = warningsOf(rest).map(([, sentence]) => element("li", {}, sentence));
  return element(
    "div", { className: "card eye" },
    element("div", { className: "frames" }, ...images.map((_, n) => element("img", { alt: `${label}, ${text("image", n + 1)}` }))),
    element(
      "div", {}, element("h2", {}, label, " ", ...urgentMarks(urgent), triageMark(rest.triage)), element("ul", { className: "warnings" }, ...warnings), editor,
      element("fieldset", { className: "filling" }, element("legend", {}, text("fillBeforeSigning")), element("div", { className: "row" })),
      element("div", { className: "statements" }),
    ),
  );
}

function drawEye(card, { eye, images }, { texts, chosen, images: loaded, editable, signing, choosing }, actions) {
  card.querySelectorAll("img").forEach((image, n) => {
    if (loaded[images[n]] && image.src !== loaded[images[n]]) image.src = loaded[images[n]];
  });
  const editor = card.querySelector("textarea"), blanks = [...texts[eye].matchAll(BLANK)];
  if (editor.value !== texts[eye]) editor.value = texts[eye];
  editor.readOnly = !editable || Boolean(signing || choosing);
  const { statements } = chosen[eye], choose = ({ topic, text }) => actions.choose({ eye, topic, text });
  drawStatements(card.querySelector(".statements"), editable ? statements : [], (topic, text) => choose({ topic, text }), editor.readOnly);
  card.querySelector("fieldset").hidden = !blanks.length;
  drawBlankBoxes(card.querySelector("fieldset div"), blanks, ({ number, value }) => {
    const blank = [...editor.value.matchAll(BLANK)][number];
    if (blank) actions.type(eye, editor.value.slice(0, blank.index) + value + editor.value.slice(blank.index + blank[0].length));
  }, statements, choose);
}

function drawSummary({ summary }) {
  const figure = (value, measure) => (value === null ? "–" : value.toFixed(measure === "edit_distance" ? 3 : 0));
  refill($("measures"), [], () => [row("th", ["week", "model", ...MEASURES.map((measure) => `of_${measure}`)].map((key) => text(key)))]);
  refill($("weeks"), summary.weeks, () => summary.weeks.map((week) => row("td", [
    week.week, nameOf({ name: week.model, version: week.version }) + (week.shadow ? text("inShadow") : ""),
    ...MEASURES.map((measure) => figure(week[measure], measure)),
  ])));
  items($("summary-notes"), summary.warnings);
}
