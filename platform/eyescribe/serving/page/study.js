// One study of a pilot: an editor for each eye, and signing, amending or dismissing it.
import { Editor, compared, marks } from "./editor.js";
import { $, button, element, fillList, refill } from "./elements.js";
import { merge } from "./merge.js";
import { Report } from "./report.js";
import { Refused, getJson, request } from "./service.js";
import { action, ask, redraw } from "./shell.js";
import { heldText, nameOf, text, when } from "./texts.js";
import { firstEvidence } from "./viewer.js";

const DOWNLOADS = 4;

export class Study {
  /** By eye: its `report`, what that began as, the service's `answer` and the `editor`. */
  eyes = {};
  /** The address of each picture that has arrived. */
  pictures = {};
  isAmending = false;
  isBusy = false;

  constructor(id, user, work) {
    Object.assign(this, { id, user, work });
  }

  get signed() {
    return this.shown.signatures.at(-1);
  }

  get isEditable() {
    return this.isAmending || this.shown.status === "open" || !this.signed;
  }

  get missing() {
    const names = [...this.shown.drafts.flatMap(({ images }) => images), ...Object.values(this.shown.unsided)];
    return names.filter((name) => !this.pictures[name]);
  }

  #route(rest) {
    return `worklist/${encodeURIComponent(this.id)}/${rest}`;
  }

  /** Shows the study as the service has it now, with whatever this user has begun for it. */
  async open(answered = getJson(this.#route("openings"), {})) {
    const shown = await answered, begun = this.work.get(this.id) ?? {}, eyes = {};
    for (const answer of shown.drafts) eyes[answer.eye] = await this.#eye(shown, answer, begun[answer.eye]);
    Object.assign(this, { shown, eyes, isAmending: Object.keys(begun).length > 0 });
    this.fetchPictures();
  }

  /** An eye that was not touched follows the signed report. One that was gets its changes too. */
  async #eye(shown, answer, begun) {
    const { eye, choices } = answer, signed = shown.signatures.at(-1), draft = answer.draft ?? "";
    const start = new Report({ draft, choices, text: signed?.texts[eye] ?? draft });
    if (signed && !signed.is_current && shown.status === "open" && eye in signed.texts) start.propose(draft, true);
    const own = { start, report: new Report({ ...start }), answer, images: answer.images.join(), signatures: shown.signatures.length };
    own.editor = new Editor(async (report, wanted) => {
      const { draft, statements } = await this.#redraft(eye, { ...report, ...wanted });
      own.answer = { ...own.answer, statements };
      return draft ?? "";
    });
    if (!begun) return own;

    const report = (own.report = new Report(begun.report)), isForOtherImages = begun.images !== own.images;
    report.choices = { ...choices, ...report.choices };
    const again = await this.#redraft(eye, report).catch((refusal) => {
      if (refusal.status !== 422) throw refusal;
      Object.assign(report, { choices, ticks: null }); // another model has drafted it since
      return answer;
    });
    own.answer = { ...answer, statements: again.statements };
    if (begun.signatures < own.signatures && !isForOtherImages) {
      report.text = merge(begun.start.text, report.text, start.text, { keepsBoth: true }).text;
      report.draft = again.draft ?? "";
    }
    report.propose(again.draft ?? "", isForOtherImages);
    return own;
  }

  #redraft(eye, { choices, ticks }) {
    // A form's empty field counts as a missing one, so no findings are sent as a comma.
    const findings = ticks ? { findings: `${ticks.join(",")},` } : {};
    return getJson(this.#route(`drafts/${eye}`), { statements: JSON.stringify(choices), ...findings });
  }

  /** The slices with the evidence come first. Those that fail are asked for at the next call. */
  async fetchPictures() {
    if (this.isFetching) return;
    const first = this.shown.drafts.map(({ images, evidence }) => images[firstEvidence(evidence)?.peak.image ?? 0]);
    const waiting = [...new Set([...first, ...this.missing])].filter((name) => this.missing.includes(name));
    this.isFetching = true;
    await Promise.all(Array.from({ length: DOWNLOADS }, async () => {
      while (waiting.length && !this.isClosed) {
        const name = waiting.shift();
        const content = await request(this.#route(`images/${name}`), null, "image/").then((answer) => answer.blob()).catch(() => null);
        if (content && !this.isClosed) this.pictures[name] = URL.createObjectURL(content);
        redraw();
      }
    }));
    this.isFetching = false;
    redraw();
  }

  close() {
    this.isClosed = true;
    Object.values(this.pictures).forEach(URL.revokeObjectURL);
  }

  /** Why it cannot be signed now. Nobody signs for an image that they cannot see. */
  get obstacle() {
    const eyes = Object.entries(this.eyes);
    if (!eyes.length) return text("noEyes");
    if (this.missing.length) return text(this.isFetching ? "loadingImages" : "missingImages");
    if (this.isBusy || eyes.some(([, own]) => own.editor.pending)) return text("writing");
    const [eye, reason] = eyes.map(([eye, own]) => [eye, own.report.obstacle(eye)]).find(([, one]) => one) ?? [];
    if (reason) return text("ofEye", text(`${eye}Eye`), text(reason));
    const isSame = this.signed?.is_current && eyes.every(([eye, own]) => own.report.text.trim() === this.signed.texts[eye]);
    return isSame ? text("unchanged") : null;
  }

  /** Asks first, with the patient and both eyes in view. What is shown there is what is sent. */
  async sign() {
    if (!this.isEditable || this.obstacle || document.querySelector("dialog")) return;
    const fields = { revision: this.shown.revision };
    const eyes = Object.entries(this.eyes).map(([eye, { report, answer, editor }]) => {
      Object.assign(fields, { [eye]: report.text, [`${eye}_statements`]: JSON.stringify(report.choices) });
      const image = element("img", { src: this.pictures[answer.images[editor.viewer.sources.length > 1 ? editor.viewer.slice : 0]], alt: "" });
      const heading = element("h3", {}, text(`${eye}Eye`), ...marks(answer));
      return element("section", {}, heading, image, compared(this.signed?.texts[eye] ?? report.text, report.text));
    });
    const question = element("p.hint", {}, text(this.signed ? "confirmAmendment" : "confirmSigning", this.user));
    const content = [element("h2", {}, this.#who()), element("small", {}, this.#about()), element("div.both", {}, ...eyes), question];
    if (await ask(content, this.signed ? "signAmendment" : "signReport")) await this.#send("signatures", fields, true);
  }

  dismiss(reason) {
    return this.#send("dismissals", { revision: this.shown.revision, reason }, true);
  }

  /** Gives up what was begun, and shows the signed report again. */
  cancel() {
    return this.#reopen(undefined, true);
  }

  async #send(route, fields, endsWork) {
    this.isBusy = true;
    redraw();
    try {
      await this.#reopen(await getJson(this.#route(route), fields), endsWork);
    } catch (refusal) {
      if (refusal instanceof Refused && refusal.status === 409) await this.open();
      throw refusal;
    } finally {
      this.isBusy = false;
    }
  }

  async #reopen(shown, endsWork) {
    shown ??= await getJson(this.#route("openings"), {});
    if (endsWork) {
      for (const own of Object.values(this.eyes)) own.start = own.report;
      this.work.set(this.id, null);
    }
    await this.open(shown);
  }

  async downloadFhir() {
    const href = URL.createObjectURL(await (await request(this.#route("fhir"), null, "application/fhir+json")).blob());
    element("a", { href, download: `report-${this.id}.json` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  #who() {
    return `${this.shown.patient.name} · ${this.shown.patient.id}`;
  }

  #about() {
    const { patient, day, accession } = this.shown;
    return text("about", patient.born || "–", patient.sex || "–", day, accession || "–");
  }

  /** `listed` is the study's row in the latest worklist, which says whether it has been sent. */
  draw(listed) {
    const { shown, signed, isEditable } = this, eyes = Object.entries(this.eyes);
    const begun = eyes.filter(([, { report, start }]) => JSON.stringify(report) !== JSON.stringify(start));
    this.work.set(this.id, begun.length && Object.fromEntries(begun.map(([eye, { report, start, images, signatures }]) => [eye, { report, start, images, signatures }])));
    $("who").textContent = this.#who();
    $("about").textContent = this.#about();
    refill($("urgency"), shown.urgent, () => marks({ urgent: shown.urgent }));
    $("written-by").textContent = text("draftedBy", nameOf({ name: shown.model, version: shown.version }));
    fillList($("notes"), [
      ...shown.readers.map(({ user, time }) => text("alsoOpened", user, when(time))),
      shown.has_own_report && text("ownReport"), signed && shown.status === "open" && text("newImages"),
      shown.dismissal && text("dismissed", shown.dismissal), shown.unprintable.length && text("unprintable", shown.unprintable.join(" ")),
      ...new Set(shown.held.map(heldText)),
    ].filter(Boolean));
    this.#drawUnsided();
    const nodes = eyes.map(([, own]) => own.editor.node);
    if (nodes.length !== $("eyes").children.length || nodes.some((node) => !node.isConnected)) $("eyes").replaceChildren(...nodes);
    for (const [eye, { editor, report, answer }] of eyes) {
      const title = text(`${eye}Eye`), sources = answer.images.map((name) => this.pictures[name]);
      editor.draw({ report, answer, eye, title, label: title, sources, signed: signed?.texts[eye], isLocked: !isEditable || this.isBusy });
    }
    this.#drawSignatures(listed?.status === "sent" && new Date(listed.changed) >= new Date(shown.changed));

    Object.assign($("sign"), { textContent: text(signed ? "signAmendment" : "signReport"), hidden: !isEditable, disabled: Boolean(this.obstacle) });
    $("status").textContent = (isEditable && this.obstacle) || "";
    $("retry").hidden = !this.missing.length || this.isFetching;
    $("amend").hidden = isEditable;
    $("cancel").hidden = !(signed && this.isAmending);
    $("fhir").hidden = !signed;
    $("dismissing").hidden = shown.status !== "open";
  }

  #drawUnsided() {
    const images = Object.entries(this.shown.unsided).map(([image, name]) => [image, this.pictures[name]]);
    refill($("unsided"), [this.id, images], () => images.map(([image, src]) => element(
      "div.card.row", {}, src && element("img", { src, alt: text("whichEye") }), element("strong", {}, text("whichEye")),
      ...["right", "left"].map((eye) => button(text(`${eye}Eye`), action(() => this.#send("eyes", { image, eye }, false)))),
    )));
  }

  #drawSignatures(areSent) {
    const { signatures } = this.shown;
    refill($("signatures"), [this.id, signatures, areSent], () => signatures.map(({ signer, time, texts, sent }, n) => element(
      "div.card", {},
      element("h2", {}, text(n ? "amendedBy" : "signedBy", signer, when(time)), element("small", {}, text(sent || areSent ? "inArchive" : "waitsForArchive"))),
      ...Object.entries(texts).flatMap(([eye, report]) => [element("h3", {}, text(`${eye}Eye`)), compared(signatures[n - 1]?.texts[eye] ?? report, report)]),
    )));
  }
}
