// One case of uploaded images: its state, and the requests that bring the model's answer up to date.
import { words } from "./merge.js";
import { Report } from "./report.js";
import { askModel, request } from "./service.js";
import { forgetFiles, keepFile, keptFile } from "./work.js";

export class Case {
  /** All that a reload keeps. */
  kept = {
    tickets: [], patient: "", eye: "", flow: {},
    /** The images that the first work was done for, and those that were said to be of one eye. */
    originals: [], ofOneEye: "",
    /** What was done with each model, since their languages and findings differ. */
    models: {}, saved: null,
  };
  /** By a ticket's id, the file and the addresses of its slices. */
  files = new Map();
  /** The model's answer, the input that it was for, and a question about too many images. */
  answer = null;
  answered = null;
  doubt = null;
  uploads = 0;
  isWriting = false;
  #questions = 0;

  constructor(model) {
    this.model = model;
  }

  /** Null if its images are no longer there, since a text without them could be anyone's. */
  static async restored(model, kept) {
    const own = Object.assign(new Case(model), { kept });
    for (const work of Object.values(kept.models)) work.report = new Report(work.report);
    for (const ticket of kept.tickets) {
      const file = await keptFile(ticket);
      if (!file) return null;
      own.files.set(ticket.id, { file, slices: await slicesOf(file) });
    }
    return own;
  }

  /** Keywords are the model's predicted ones, less those that were removed, and the typed ones. */
  get work() {
    return (this.kept.models[this.model.name] ??= { report: new Report(), predicted: [], removed: [], typed: [], threshold: null, confirmed: null, anyway: "", images: "" });
  }

  get images() {
    return this.kept.tickets.map(({ id }) => id).join();
  }

  get sources() {
    return this.kept.tickets.flatMap(({ id }) => this.files.get(id).slices);
  }

  get keywordsAreEdited() {
    return this.work.typed.length + this.work.removed.length > 0;
  }

  get keywords() {
    const { report, predicted, removed, typed } = this.work;
    if (this.model.decides_findings) return report.ticks ?? this.answer?.keywords ?? [];
    return [...new Set([...predicted.map(({ keyword }) => keyword).filter((one) => !removed.includes(one)), ...typed])];
  }

  get flow() {
    const given = Object.entries(this.kept.flow).filter(([, value]) => this.model.reads_flow && value.trim());
    return given.length ? JSON.stringify(Object.fromEntries(given)) : "";
  }

  /** All that a draft depends on, but for the choices, which the editor brings up to date itself. */
  get input() {
    const { removed, typed, threshold, anyway } = this.work;
    return JSON.stringify([this.model.name, this.images, this.kept.eye, this.flow, removed, typed, threshold, anyway]);
  }

  /** All that a save stores. A keyword that the model suggested is a label only once it is confirmed. */
  get correction() {
    const { report, typed, confirmed } = this.work, isConfirmed = confirmed === this.keywords.join();
    const added = report.ticks?.filter((name) => !this.work.predicted.some(({ keyword }) => keyword === name));
    return {
      report: report.text, flow: this.flow, patient_id: this.kept.patient, eye: this.kept.eye,
      keywords: (isConfirmed ? this.keywords : (added ?? typed)).join(","), statements: JSON.stringify(report.choices),
    };
  }

  get snapshot() {
    return JSON.stringify([this.model.name, this.images, this.correction]);
  }

  get hasWork() {
    const { patient, flow, models } = this.kept;
    return [patient, ...Object.values(flow)].some((value) => value.trim()) || Object.values(models).some((work) => work.report.hasWork || work.typed.length || work.removed.length);
  }

  get hasUnsavedWork() {
    return this.hasWork && this.kept.saved !== this.snapshot;
  }

  /** Whether taking this image away leaves none of those that the case began with. */
  endsWithout(ticket) {
    const { tickets, originals } = this.kept;
    return tickets.every(({ id }) => id === ticket.id || (originals.length && !originals.includes(id)));
  }

  /** To be called after every change. */
  stored() {
    if (this.hasWork && !this.kept.originals.length) this.kept.originals = this.kept.tickets.map(({ id }) => id);
    return { ...this.kept, model: this.model.name };
  }

  async add(file) {
    const slices = await slicesOf(file), ticket = await keepFile(file);
    this.files.set(ticket.id, { file, slices });
    this.kept.tickets.push(ticket);
    this.forgetAnswer();
  }

  remove(tickets) {
    for (const { id } of tickets) this.files.get(id).slices.forEach(URL.revokeObjectURL);
    this.kept.tickets = this.kept.tickets.filter((ticket) => !tickets.includes(ticket));
    this.forgetAnswer();
    forgetFiles(tickets);
  }

  /** A new case with these of its images, and nothing else of it. */
  successor(tickets) {
    const next = new Case(this.model);
    Object.assign(next, { files: this.files }).kept.tickets = tickets;
    this.remove(this.kept.tickets.filter((ticket) => !tickets.includes(ticket)));
    return next;
  }

  /** The model's own text must not outlive what it was written for. An edited one stays. */
  forgetAnswer() {
    this.#questions++;
    Object.assign(this, { answer: null, answered: null, doubt: null, isWriting: false });
    if (!this.work.report.isEdited) this.work.report.propose("");
  }

  /** Asks for the draft of the present input. */
  async write() {
    const { work } = this, { report } = work;
    if (this.keywordsAreEdited) { // the edits apply to the predicted ones
      const suggested = await this.#ask("keywords");
      if (!suggested) return;
      work.predicted = suggested.predicted_keywords;
    }
    const input = this.input, answer = await this.#ask("reports", this.#fields(report));
    if (!answer) return;
    Object.assign(this, { answer, answered: input });
    report.propose(shownText(answer), work.images !== this.images && work.images !== "");
    Object.assign(work, { predicted: answer.predicted_keywords, images: this.images });
    if (!report.hasWork) work.written = { draft: answer.report ?? "", model_version: answer.model.version ?? "" };
  }

  /** The draft of the same images with other choices, as the editor asks for it. */
  async redraft(report, wanted) {
    const { answer, input } = this, fields = this.#fields({ ...report, ...wanted });
    const again = answer?.handle && input === this.answered ? await this.#amend(fields) : await this.#ask("reports", fields);
    if (!again || input !== this.input) return null;
    Object.assign(this, { answer: { ...again, evidence: answer?.evidence ?? again.evidence }, answered: input });
    return shownText(again);
  }

  /** The side changes word by word, so that a blank that was filled beside it stays filled. */
  async changeEye(eye) {
    const { report } = this.work, isCurrent = this.answer && this.input === this.answered;
    this.kept.eye = eye;
    if (!isCurrent) return this.write();
    const draft = await this.redraft(report, {});
    if (draft !== null) report.follow(draft, { split: words });
  }

  save(author) {
    return askModel(this.model, "corrections", { image: this.#uploads(), ...this.correction, ...this.work.written, author });
  }

  #uploads() {
    return this.kept.tickets.map(({ id }) => this.files.get(id).file);
  }

  #fields({ choices, ticks }) {
    const keywords = ticks ?? (this.keywordsAreEdited && this.keywords);
    const given = keywords ? { keywords: keywords.join(","), no_keywords: true } : {};
    return { ...given, statements: JSON.stringify(choices), eye: this.kept.eye, evidence: this.model.decides_findings };
  }

  async #amend({ statements, eye }) {
    const { answer } = this;
    return { ...answer, ...(await askModel(this.model, "amendments", { handle: answer.handle, statements, eye })) };
  }

  /** The model's answer, or null if the input has changed since. A slow one never replaces a later one. */
  async #ask(route, fields) {
    if (!this.images) return null;
    const question = ++this.#questions, { input, images, work } = this;
    const isOfOneEye = this.kept.ofOneEye === images;
    const agreed = route === "keywords" ? { anyway: isOfOneEye || work.anyway === images } : { anyway: work.anyway === images, one_eye: isOfOneEye };
    Object.assign(this, { isWriting: true, doubt: null });
    try {
      const answer = await askModel(this.model, route, { image: this.#uploads(), flow: this.flow, threshold: work.threshold ?? "", ...agreed, ...fields });
      return question === this.#questions && input === this.input ? answer : null;
    } catch (refusal) {
      if (question !== this.#questions) return null;
      if (refusal.code !== "many_images") throw refusal;
      this.doubt = refusal;
      return null;
    } finally {
      if (question === this.#questions) this.isWriting = false;
    }
  }
}

/** A decoder's note is part of the text, so that it is copied with it. */
const shownText = ({ report, note }) => [report, note].filter(Boolean).join("\n");

async function slicesOf(file) {
  const parts = await (await request("slices", { image: file }, "multipart/form-data")).formData();
  return parts.getAll("slice").map((slice) => URL.createObjectURL(slice));
}
