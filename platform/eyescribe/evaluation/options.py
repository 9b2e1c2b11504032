"""How a split is to be scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from eyescribe.scoring.scorer import Scorer, Tokens, Truth
from eyescribe_data.findings.lexicon import Lexicon, load_lexicon
from eyescribe_data.record import Split
from eyescribe_data.store import Dataset, Entry
from eyescribe_data.text import Keep


@dataclass(frozen=True)
class Options:
    split: Split
    lexicon: Lexicon
    meteor: bool = True

    @classmethod
    def of(
        cls, dataset: Dataset, split: Split, lexicon: str | None = None, meteor: bool = True
    ) -> "Options":
        """A lexicon that cannot be used is refused now, and not after the predictions."""
        loaded = load_lexicon(lexicon)
        loaded.reader(dataset.manifest.language)
        return cls(split, loaded, meteor)

    def scorer(
        self, dataset: Dataset, keep: Keep, entries: Sequence[Entry], references: Sequence[str] = ()
    ) -> Scorer:
        """In the dataset's words, so that models that keep the same characters are scored alike."""
        tokenizer = replace(dataset.manifest.tokenizer, keep=keep)
        reports = [entry.report for entry in entries]
        truth = Truth(
            ids=[entry.id for entry in entries],
            patients=[entry.patient for entry in entries],
            reports=reports,
            references=[[text] for text in references or reports],
        )
        language, words = tokenizer.language, Tokens.words(tokenizer)
        characters = Tokens.characters_of(tokenizer) if language == "zh" else None
        scorer = Scorer(truth, language, self.lexicon, words, characters, self.meteor)
        if keep != "all" and scorer.clinical.applies:
            scorer.warnings.append(
                f"With text.keep={keep} a report has no punctuation, so a denial reaches to its "
                "end and signs are lost. Its finding scores are too low."
            )
        if unknown := sum(not entry.patient_id for entry in entries):
            scorer.warnings.append(
                f"{unknown} record(s) have no patient id and count as a patient each, so "
                "intervals may be too narrow."
            )
        if self.split == "train":
            scorer.warnings.append(
                "These are training records, and retrieval finds each one itself."
            )
        return scorer
