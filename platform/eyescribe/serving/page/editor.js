// The editor of one eye's report, which both pages use. It draws a Report and changes it.
import { button, element, fillList, refill, setValue } from "./elements.js";
import { differences } from "./merge.js";
import { isBlankOf, ticksWith } from "./report.js";
import { action, redraw } from "./shell.js";
import { gradeText, text, warningsOf } from "./texts.js";
import { drawTopics } from "./topics.js";
import { UNEXPLAINED, Viewer, firstEvidence } from "./viewer.js";

const ALARMS = ["unfamiliar_images", "poor_image", "other_kind", "withheld"];
const NO_ANSWER = { statements: [], findings: [], evidence: [], warnings: [], caveats: [] };

/** The marks of a study or an eye: its urgent findings, and its triage. */
export const marks = ({ urgent = [], triage }) => [
  ...urgent.map((finding) => element("mark.urgent", {}, text("urgent", finding))),
  triage && element(`mark.triage.${triage.split(" ")[0]}`, {}, text(`triage ${triage}`)),
];

/** The second text, with what it adds to the first and what it takes away marked. */
export const compared = (before, after) =>
  element("p.text", {}, ...differences(before, after).map(([kind, part]) => (kind === "same" ? part : element(kind, {}, part))));

export class Editor {
  /** The number of choices that wait for the service. */
  pending = 0;
  #queue = Promise.resolve();
  viewer = new Viewer();
  heading = element("h2");
  alarms = element("div.alarm", { role: "alert" });
  warnings = element("ul.warnings");
  questions = element("div.questions");
  field = element("textarea", { spellcheck: false, autocomplete: "off", oninput: () => this.#change((report) => (report.text = this.field.value)) });
  blanks = element("fieldset.blanks");
  changes = element("div.changes");
  topics = element("div.topics");
  /** A page may add its own controls below the images, and below the text. */
  below = { images: element("div"), text: element("div") };
  node = element(
    "section.editor.card", {}, this.heading,
    element("div.images", {}, this.viewer.node, this.below.images),
    element("div.writing", {}, this.alarms, this.questions, this.field, this.blanks, this.changes, this.warnings, this.below.text, this.topics),
  );

  /**
   * `redraft(report, wanted)` asks the service for the draft with the wanted `choices` or `ticks`.
   * It gives that text, or null if the editor shows something else by then.
   */
  constructor(redraft) {
    this.redraft = redraft;
  }

  /**
   * `view` has the `report`, the service's `answer` for it, the images' `sources` and the `title`.
   * It may have `alarms` with their buttons, the `signed` text, `isLocked` and `hasText`.
   */
  draw(view) {
    const { report, title, isLocked = false, hasText = true } = (this.view = view), answer = view.answer ?? NO_ANSWER;
    if (answer.evidence !== this.evidence) this.#openAt(answer.evidence);
    this.#drawImages();
    const grades = Object.entries(answer.grades ?? {}).map((pair) => pair.map(gradeText).join(": ")).join(", ");
    refill(this.heading, [title, answer.urgent, answer.triage, grades], () => [title, ...marks(answer), element("small", {}, grades)]);
    this.#drawWarnings(answer, view.alarms ?? []);
    setValue(this.field, report.text);
    Object.assign(this.field, { ariaLabel: view.label, readOnly: isLocked, hidden: !hasText });
    this.#drawQuestions(report);
    this.#drawBlanks(isLocked ? [] : report.blanks, answer.statements.filter((one) => one.offered));
    const signed = view.signed ?? report.text;
    refill(this.changes, signed !== report.text && [signed, report.text], () =>
      signed === report.text ? [] : [element("h3", {}, text("sinceSigned")), compared(signed, report.text)]);
    drawTopics(this.topics, { ...answer, ticks: report.ticks, pinned: this.pinned, isLocked }, {
      choose: (added) => this.choose(added),
      tick: (finding, isTicked) => this.#ask((own) => ({ ticks: ticksWith(this.view.answer.findings, own.ticks, finding, isTicked) })),
      point: (map) => ((this.pointed = map), this.#drawImages()),
      pin: (map) => {
        Object.assign(this, { pinned: map === this.pinned ? null : map, pointed: null });
        this.viewer.slice = map.peak.image;
        redraw();
        this.viewer.node.scrollIntoView({ block: "nearest" });
      },
    });
  }

  choose(added) {
    return this.#ask((report) => ({ choices: report.choicesWith(added) }));
  }

  /** Choices are asked one after another, and each holds only once its draft has come. */
  #ask(wantedOf) {
    const { report } = this.view;
    this.pending++;
    redraw();
    return (this.#queue = this.#queue.then(action(async () => {
      try {
        const wanted = report === this.view.report && wantedOf(report), draft = wanted && (await this.redraft(report, wanted));
        if (typeof draft === "string") Object.assign(report, wanted).follow(draft);
      } finally {
        this.pending--;
        this.topics.key = null;
      }
    })));
  }

  #change(change) {
    change(this.view.report);
    redraw();
  }

  #openAt(evidence) {
    Object.assign(this, { evidence, pointed: null, pinned: null });
    this.viewer.slice = firstEvidence(evidence)?.peak.image ?? Math.floor(this.view.sources.length / 2);
    this.topics.key = null;
  }

  #drawImages() {
    const unexplained = this.evidence.find(({ finding }) => finding === UNEXPLAINED);
    this.viewer.draw(this.view.sources, this.pointed ?? this.pinned ?? unexplained, this.view.eye && text(`${this.view.eye}Eye`));
  }

  /** What is wrong with these images stands apart from what is always true of the model. */
  #drawWarnings(answer, own) {
    const warnings = warningsOf(answer), sentences = (alarming) => warnings.filter(([code]) => ALARMS.includes(code) === alarming).map(([, sentence]) => sentence);
    const { report } = this.view, alarms = [...sentences(true), ...own.map((one) => one.sentence).filter(Boolean)];
    // A doubt that the text states already is not said twice.
    fillList(this.warnings, sentences(false).filter((sentence) => !report.text.includes(sentence)));
    refill(this.alarms, [alarms, own.map((one) => one.label)], () => (alarms.length ? [
      element("strong", {}, text("checkScan")), ...alarms.map((sentence) => element("p", {}, sentence)), ...own.map((one) => button(one.label, one.onclick)),
    ] : []));
  }

  #drawQuestions({ offer, displaced, text: written }) {
    const answers = (settle, yes, no) => element("div.row", {}, ...[yes, no].map((key) => button(text(key), () => {
      this.#change((report) => settle(report, key === yes));
      this.field.focus();
    })));
    refill(this.questions, [offer, offer !== null && written, displaced], () => [
      offer !== null && element(
        "div.question", {}, element("strong", {}, text(offer ? "offer" : "noOffer")), offer && compared(written, offer),
        answers((report, yes) => report.settleOffer(yes), offer ? "useDraft" : "clearText", "keepText"),
      ),
      displaced.length && element(
        "div.question", {}, element("strong", {}, text("displaced")), element("p.text", {}, displaced[0]),
        answers((report, yes) => report.settleWords(yes), "putBack", "leaveOut"),
      ),
    ]);
  }

  /** A box for each blank, with the words before it. An open topic also offers its usual wording. */
  #drawBlanks(blanks, offered) {
    const contexts = blanks.map(({ input, index, 0: blank }) => [input.slice(0, index).slice(-12), blank]);
    const usual = contexts.map(([, blank]) => offered.find(({ topic }) => isBlankOf(blank, topic)));
    const accept = (statements) => this.choose(Object.fromEntries(statements.map((one) => [one.topic, one.text]))).then(() => this.#focusBlank(0));
    const box = ([before, blank], number) => {
      const input = element("input", { placeholder: usual[number] ? text("ownWords") : blank, ariaLabel: blank, size: 10, autocomplete: "off" });
      const fill = () => {
        if (input.isUsed || !input.value.trim()) return false;
        input.isUsed = true; // it loses the focus as it is taken away, which would fill the next blank too
        this.#change((report) => report.fill(number, input.value.trim()));
        return true;
      };
      input.onchange = fill;
      input.onkeydown = (event) => {
        if (!["Enter", "Tab"].includes(event.key) || event.isComposing || !fill()) return;
        event.preventDefault();
        this.#focusBlank(number - event.shiftKey);
      };
      const name = element("small", {}, usual[number]?.topic ?? (before && `…${before}`));
      return element("div", {}, name, usual[number] && button(usual[number].text, () => accept([usual[number]]), ".usual"), input);
    };
    const all = usual.filter(Boolean);
    this.blanks.hidden = !blanks.length;
    refill(this.blanks, [contexts.map((one, n) => usual[n] ?? one)], () => [
      element("legend", {}, text("fillIn")), all.length > 1 && button(text("allUsual", all.length), () => accept(all), ".all"), ...contexts.map(box),
    ]);
  }

  #focusBlank(number) {
    const boxes = this.blanks.querySelectorAll("input");
    if (document.activeElement === document.body) (boxes[Math.max(number, 0)] ?? boxes[0] ?? this.field).focus();
  }
}
