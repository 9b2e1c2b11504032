// Comparing texts, and bringing a change of the draft into a text that a clinician has edited.

const BREAK = String.raw`(?:[,;.](?=\s|$)|[，；。\n])\s*`;
const BLANK = String.raw`\[[^\[\]\n]*\]`;
const CLAUSES = new RegExp(String.raw`${BREAK}|(?:${BLANK}|(?!${BREAK})[^])+`, "gu");
const WORDS = new RegExp(String.raw`${BLANK}|\p{sc=Han}|(?:(?!\p{sc=Han})[\p{L}\p{N}])+|\s+|[^]`, "gu");
const BEGINS = new RegExp(`^(?:${BREAK})+`), ENDS = new RegExp(`(?:${BREAK})+$`);
const MOST_PAIRS = 4e6;

/** Clauses, with the punctuation between them as pieces of its own. */
export const clauses = (text) => text.match(CLAUSES) ?? [];
export const words = (text) => text.match(WORDS) ?? [];
const bare = (text) => text.replace(BEGINS, "").replace(ENDS, "");
/** A clause stays the same one when it comes to begin a sentence, or ceases to. */
const sense = (piece) => (bare(piece) ? piece.toLowerCase().replace(/^and /, "") : ",");

/**
 * The changes that make `before` into `after`, which are lists of pieces. Each replaces the pieces
 * from `start` up to `end` by `text`. One that `isSlight` changes only a capital or punctuation.
 */
function changes(before, after) {
  const [a, b] = [before.map(sense), after.map(sense)];
  if (a.length * b.length > MOST_PAIRS) return [{ start: 0, end: a.length, text: after.join("") }];
  // The longest common subsequence, in which a long clause counts for more than a comma.
  const worth = (i, j) => (a[i] === b[j] ? 2 * a[i].length + (before[i] === after[j]) : -Infinity);
  const best = Array.from({ length: a.length + 1 }, () => new Int32Array(b.length + 1));
  for (let i = a.length; i--; ) {
    for (let j = b.length; j--; ) best[i][j] = Math.max(best[i + 1][j], best[i][j + 1], best[i + 1][j + 1] + worth(i, j));
  }
  const found = [];
  for (let i = 0, j = 0, open = null; i < a.length || j < b.length; ) {
    if (i < a.length && j < b.length && best[i][j] === best[i + 1][j + 1] + worth(i, j)) {
      if (before[i] !== after[j]) found.push({ start: i, end: i + 1, text: after[j], isSlight: true });
      [i, j, open] = [i + 1, j + 1, null];
      continue;
    }
    if (!open) found.push((open = { start: i, end: i, text: "" }));
    if (i < a.length && best[i][j] === best[i + 1][j]) open.end = ++i;
    else open.text += after[j++];
  }
  return found;
}

/** The pieces of `after`, and those that it lacks, each as ["same" | "del" | "ins", text]. */
export function differences(before, after) {
  const pieces = words(before), parts = [];
  let done = 0;
  for (const { start, end, text } of changes(pieces, words(after))) {
    parts.push(["same", pieces.slice(done, start).join("")], ["del", pieces.slice(start, end).join("")], ["ins", text]);
    done = end;
  }
  return [...parts, ["same", pieces.slice(done).join("")]].filter(([, text]) => text);
}

/** The three as one text, with a full stop wherever two of them would run together. */
export function joined(before, added, after = "") {
  if (!added) return before + after;
  const stop = /\p{sc=Han}/u.test(added) ? "。" : ". ";
  const head = !before || ENDS.test(before) ? before.replace(/[,;.]$/, "$& ") : before + stop;
  return head + added + (BEGINS.test(after) ? "" : after ? stop : stop.trim()) + after;
}

/**
 * `mine` and `theirs` both began as `base`. Gives one text with the changes of both.
 *
 * Where both changed the same clause, theirs stands, and my words are `displaced`. Where I changed
 * more than that, or with `keepsBoth`, my words stay and theirs follow them.
 */
export function merge(base, mine, theirs, { split = clauses, keepsBoth = false } = {}) {
  const pieces = split(base), own = changes(pieces, split(mine)), displaced = [];
  const overlap = (one, other) => one.start < other.end && other.start < one.end;
  const edits = new Set(own);
  for (const change of changes(pieces, split(theirs))) {
    const same = (one) => one.start === change.start && one.end === change.end && one.text === change.text;
    const rivals = own.filter((one) => edits.has(one) && overlap(one, change));
    const isWithin = rivals.every((one) => one.isSlight || (!keepsBoth && one.start >= change.start && one.end <= change.end));
    if (own.some(same) || (change.isSlight && rivals.length)) continue;
    if (isWithin) {
      rivals.forEach((one) => edits.delete(one));
      displaced.push(...rivals.filter((one) => !one.isSlight).map((one) => bare(one.text)).filter(Boolean));
      edits.add(change);
    } else if (!mine.toLowerCase().includes(bare(change.text).toLowerCase())) {
      const end = Math.max(change.end, ...rivals.map((one) => one.end));
      edits.add({ start: end, end, text: "", added: bare(change.text) });
    }
  }
  // It is put together from the end, so that an addition knows what follows it.
  let text = "", done = pieces.length, waiting = [];
  const put = (part) => {
    if (!part) return;
    text = waiting.length ? joined(part, waiting.reduceRight((all, one) => joined(all, one)).replace(ENDS, ""), text) : part + text;
    waiting = [];
  };
  for (const edit of [...edits].sort((x, y) => x.start - y.start || x.end - y.end).reverse()) {
    put(pieces.slice(edit.end, done).join(""));
    put(edit.text);
    if (edit.added) waiting.push(edit.added);
    done = Math.min(done, edit.start);
  }
  put(pieces.slice(0, done).join(""));
  return { text: waiting.reduce((rest, one) => joined("", one, rest), text), displaced };
}
