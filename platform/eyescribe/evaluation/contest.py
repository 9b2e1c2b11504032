"""A candidate against the champion and a constant answer, on the same validation records."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from eyescribe.bundle import Card
from eyescribe.corpus import scored
from eyescribe.evaluation.checks import seen_in_training
from eyescribe.evaluation.controls import best_constant
from eyescribe.evaluation.reading import Pass, Reader, Reading
from eyescribe.objective import objective_of
from eyescribe.scoring.bootstrap import Bootstrap, Difference, Tally, few_patients
from eyescribe.scoring.keywords import keyword_tally, select, shares
from eyescribe.scoring.overlap import overlap, tokenised
from eyescribe_data import DatasetStore
from eyescribe_data.store import Dataset, Entry
from eyescribe_data.text import strictest


@dataclass
class Contest:
    dataset: str | None = None
    records: int = 0
    metric: str | None = None
    scores: dict[str, float] = field(default_factory=dict)
    """Of `candidate`, `champion` and `constant`."""
    gain: Difference | None = None
    """Over the champion."""
    objections: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def hold_contest(candidate: Reader, champion: Reader | None, store: DatasetStore) -> Contest:
    """On the candidate's dataset, and from predicted keywords, as a service writes."""
    card, dataset = candidate.model.card, candidate.dataset
    objective, entries = objective_of(card.recipe), scored(dataset, card.recipe, "val")
    contest = Contest(dataset.manifest.reference, len(entries), objective.key)
    readers = {"candidate": candidate}
    if champion and _kind(champion.model.card) != _kind(card):
        contest.objections.append(
            f"It makes {_kind(card)}, and the champion {_kind(champion.model.card)}."
        )
    elif champion:
        readers["champion"] = champion

    cards = {role: reader.model.card for role, reader in readers.items()}
    readings = {role: reader.read([Pass(entries)])[0] for role, reader in readers.items()}
    if card.recipe.traits.writes:
        tallies, constants = _report_tallies(cards, readings, dataset, entries)
    else:
        tallies, constants = _keyword_tallies(cards, readings, entries)
    bootstrap = Bootstrap([entry.patient for entry in entries])
    estimates = {role: bootstrap.estimate(tally)[objective.key] for role, tally in tallies.items()}
    scores = contest.scores = {role: estimate.value or 0 for role, estimate in estimates.items()}
    scores["constant"] = max(bootstrap.estimate(c)[objective.key].value or 0 for c in constants)

    def against(role: str) -> str:
        return f"validation {objective.label} {scores['candidate']:.4f} against {scores[role]:.4f}."

    if scores["candidate"] <= scores["constant"]:
        contest.objections.append(f"It does not beat {objective.constant}: {against('constant')}")
    if "champion" in scores:
        contest.gain = estimates["candidate"].minus(estimates["champion"])
        if scores["candidate"] < scores["champion"]:
            contest.objections.append(f"It is worse than the champion: {against('champion')}")
    contest.warnings = few_patients(bootstrap.patients)
    for role, own in cards.items():  # each model's own split says what it trained on
        leaks = seen_in_training(own, replace(dataset, resplit=None), entries, store)
        contest.warnings += [f"{role.title()}: {leak}" for leak in leaks]
    return contest


def _kind(card: Card) -> str:
    return f"{'reports' if card.recipe.traits.writes else 'keywords'} in {card.language}"


def _report_tallies(
    cards: dict[str, Card], readings: dict[str, Reading], dataset: Dataset, entries: Sequence[Entry]
) -> tuple[dict[str, Tally], list[Tally]]:
    """In the characters that both keep, so that neither loses for what it never learned."""
    keep = strictest(card.recipe.text.keep for card in cards.values())
    split = replace(dataset.manifest.tokenizer, keep=keep).split

    def tally(reports: list[str]) -> Tally:
        return overlap(tokenised(reports, [[entry.report] for entry in entries], split)).bleu

    constant = tally([best_constant(dataset, split)] * len(entries))
    return {role: tally(reading.reports) for role, reading in readings.items()}, [constant]


def _keyword_tallies(
    cards: dict[str, Card], readings: dict[str, Reading], entries: Sequence[Entry]
) -> tuple[dict[str, Tally], list[Tally]]:
    """With a constant answer for each τ that the candidate could choose from."""
    true, tallies = [entry.keywords for entry in entries], {}
    for role, card in cards.items():
        assert card.keywords
        chosen = select(readings[role].probabilities, card.keywords.threshold)
        tallies[role] = keyword_tally(chosen, true, card.keywords)
    known, thresholds = cards["candidate"].keywords, cards["candidate"].recipe.keywords.thresholds
    assert known
    blind = shares(len(entries), known)
    return tallies, [keyword_tally(select(blind, t), true, known) for t in thresholds]
