// One eye's report while it is being written. All that is shown, copied, saved or signed comes from it.
import { joined, merge } from "./merge.js";

// The service refuses the same ones in a correction or a signed report.
const BLANK = /\[(?:eye|side|size|position|value|age|sex|history|眼别|侧别|大小|位置|数值|年龄|性别|病史|(?:check: |待填：)[^[\]\n]{1,200})\]/g;
const EYES = { left: /\b(?:[Ll]eft eye|OS)\b|左眼/, right: /\b(?:[Rr]ight eye|OD)\b|右眼/ };

/** The blank that stands for a topic which is left to the clinician. */
export const isBlankOf = (blank, topic) => [`[check: ${topic}]`, `[待填：${topic}]`, `[${topic}]`].includes(blank);

export class Report {
  /** The model's draft, with the choices, that the text is an edit of. */
  draft = "";
  text = "";
  /** The clinician's statement for some topics, in the order of choosing. */
  choices = {};
  /** For a decoder, the findings that the clinician has ticked. Null if they are the model's. */
  ticks = null;
  /** A newer draft, which waits for the clinician to take it or leave it. */
  offer = null;
  /** The clinician's words that a later choice has replaced. They wait too. */
  displaced = [];

  constructor(stored = {}) {
    Object.assign(this, structuredClone(stored));
  }

  get isEdited() {
    return this.text !== this.draft;
  }

  get hasWork() {
    return this.isEdited || this.ticks !== null || Object.keys(this.choices).length > 0;
  }

  get blanks() {
    return [...this.text.matchAll(BLANK)];
  }

  /** Why it cannot be copied, saved or signed yet, as the key of a text. */
  obstacle(eye) {
    if (this.offer !== null) return "settleOffer";
    if (this.displaced.length) return "settleWords";
    if (!this.text.trim()) return "emptyText";
    if (this.blanks.length) return "fillIn";
    const other = { left: "right", right: "left" }[eye];
    return other && EYES[other].test(this.text) && !EYES[eye].test(this.text) ? "otherEye" : null;
  }

  /** A draft for other input. An edited text stays until the clinician has seen it. */
  propose(draft, isForOtherImages = false) {
    if (!this.isEdited) this.draft = this.text = draft;
    const isNews = isForOtherImages || this.offer !== null || draft !== this.draft;
    this.offer = this.isEdited && isNews ? draft : null;
  }

  settleOffer(isTaken) {
    if (isTaken) Object.assign(this, { text: this.offer, displaced: [] });
    Object.assign(this, { draft: this.offer, offer: null });
  }

  /** The draft after a choice. What that changed is changed in the text, and the edits stay. */
  follow(draft, options) {
    const { text, displaced } = merge(this.offer ?? this.draft, this.text, draft, options);
    Object.assign(this, { text, displaced: [...this.displaced, ...displaced] }, this.offer === null ? { draft } : { offer: draft });
  }

  /** Words that are put back end the report's first paragraph, before the model's notes. */
  settleWords(isPutBack) {
    const [words, ...others] = this.displaced, end = this.text.search(/\n|$/);
    if (isPutBack) this.text = joined(this.text.slice(0, end), words).trimEnd() + this.text.slice(end);
    this.displaced = others;
  }

  fill(number, value) {
    const blank = this.blanks[number];
    if (blank) this.text = this.text.slice(0, blank.index) + value + this.text.slice(blank.index + blank[0].length);
  }

  /** The choices as they would be with these, which go last, since a later choice wins. */
  choicesWith(added) {
    return { ...Object.fromEntries(Object.entries(this.choices).filter(([topic]) => !(topic in added))), ...added };
  }
}

/** The ticks after one has changed. Grades of one scale, or of one sign such as (+), exclude each other. */
export function ticksWith(findings, ticks, { finding, scale }, isTicked) {
  const sign = (name) => name.replace(/\([-+±]+\)$/, "");
  const isRival = (other) => (scale && other.scale === scale) || sign(other.finding) === sign(finding);
  const cleared = [finding, ...findings.filter((other) => isTicked && isRival(other)).map((other) => other.finding)];
  const held = ticks ?? findings.filter(({ stated }) => stated).map((one) => one.finding);
  return [...held.filter((name) => !cleared.includes(name)), ...(isTicked ? [finding] : [])];
}
