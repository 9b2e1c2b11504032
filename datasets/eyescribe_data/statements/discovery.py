"""Finding a department's template in its reports. It needs no lexicon."""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from statistics import fmean, mode

from eyescribe_data.findings.blanks import BLANK, blank, guesses, is_history, with_blanks
from eyescribe_data.findings.lexicon import Lexicon
from eyescribe_data.findings.notes import without_notes
from eyescribe_data.findings.reader import Reader
from eyescribe_data.privacy.sharing import MIN_PATIENTS, common
from eyescribe_data.record import Entry
from eyescribe_data.statements.clauses import (
    Clause,
    Kind,
    as_sentence,
    clauses_of,
    is_dependent,
    is_sentence,
    labels_in,
    opening_of,
)
from eyescribe_data.statements.links import Links, with_synonyms_joined
from eyescribe_data.statements.meaning import naming
from eyescribe_data.statements.paraphrases import Paraphrases, Use, join_paraphrases
from eyescribe_data.statements.template import (
    MAX_CHARACTERS,
    MAX_NAME,
    Statement,
    Template,
    Topic,
    name_key,
)
from eyescribe_data.statements.topics import Rivals, find_topics
from eyescribe_data.text import Language

MAX_REPORTS, MAX_FOUND = 10_000, 300
"""More reports are sampled, and of more statements the commonest are kept."""
RAREST = 0.002
"""The share of the reports that a statement needs. A rarer one would only lengthen the lists."""
PROSE = 0.4
"""Where this share of the clauses are sentences, a fragment does not follow one after a comma."""

_OF_FLOW = re.compile(
    r"(?i)\b(?:arter(?:y|ies|ial)\b.*\bflow|flow\b.*\barter|velocit|psv|edv|ri\b|resist(?:ive|ance))"
    r"|流速|阻力指数|动脉.*(?:供血|血流|灌注)"
)


def find_template(
    entries: Sequence[Entry], language: Language, lexicon: Lexicon, least: int = MIN_PATIENTS
) -> Template:
    """The template of these records' reports. It holds nothing of fewer than `least` patients.

    The lexicon only keeps its findings apart, and marks the urgent ones.
    """
    reported = [entry for entry in entries if entry.report]
    if len(reported) > MAX_REPORTS:
        reported = random.Random(0).sample(reported, MAX_REPORTS)
    read = lexicon.reader(language)
    uses = list(_uses(reported, language, least, read))
    statements = join_paraphrases(uses, least, read)
    statements = [one for one in statements if len(one.reports) >= RAREST * len(reported)]
    statements = with_synonyms_joined(statements[:MAX_FOUND])
    topics = find_topics(statements, len(reported), least)

    openings = [opening_of(entry.report, language) for entry in reported]
    lines = [line.strip() for e in reported for line in without_notes(e.report).splitlines()]
    stops = [line[-1] in ".。" for line in lines if line and line[-1] not in ":："]
    is_prose = bool(uses) and fmean(is_sentence(use.clause.text) for use in uses) >= PROSE
    author = _Author(topics, len(reported), language, lexicon, least, is_prose)
    return Template(
        language=language,
        opening=mode(openings or [""])[:MAX_NAME],
        full_stops=len(lines) == len(reported) or fmean(stops or [1]) >= 0.5,
        topics=tuple(map(author.topic, topics)),
    )


def _uses(entries: Sequence[Entry], language: Language, least: int, read: Reader) -> Iterator[Use]:
    labels = [(entry.patient, labels_in(entry.report)) for entry in entries]
    counts = Counter(label for _, own in labels for label in own)
    headings = {label for label in common(labels, least) if counts[label] >= len(entries) / 2}
    for report, entry in enumerate(entries):
        follows = None
        for place, clause in enumerate(clauses_of(entry.report, language, headings, entry.eye)):
            follows = place if clause.may_lead else follows
            if clause.kind != "advice":
                clause = clause._replace(kind=_kind(clause, read))
            if len(clause.text) <= MAX_CHARACTERS:
                yield Use(report, place, entry.patient, clause, follows)


@lru_cache(maxsize=2**16)
def _kind(clause: Clause, read: Reader) -> Kind:
    """What tells of the patient or their past is history, unless a lexicon names it a finding."""
    is_told = is_history(clause.written, read) or {"age", "sex"} & {*guesses(clause.written, None)}
    return "history" if is_told else clause.kind


class _Author:
    """Writes the topics that were found as a template's: with names, texts, layout and links."""

    def __init__(
        self,
        topics: Sequence[Rivals],
        reports: int,
        language: Language,
        lexicon: Lexicon,
        least: int,
        is_prose: bool,
    ) -> None:
        self.language, self.least, self.is_prose = language, least, is_prose
        self.read, self.urgent = lexicon.reader(language), lexicon.urgent(language)
        self.links = Links(topics, reports)
        self.topic_of = {statement: topic for topic in topics for statement in topic.statements}
        self.texts = {one: self._text(one, topic) for one, topic in self.topic_of.items()}
        self.repeats = Counter(map(name_key, self.texts.values()))
        self.names: dict[Rivals, str] = {}
        for topic in topics:
            self.names[topic] = self._name(topic)

    def topic(self, topic: Rivals) -> Topic:
        clauses = [use.clause for use in topic.uses]
        statements = sorted(topic.statements, key=lambda one: -len(one.reports))
        return Topic(
            name=self.names[topic],
            section=self._heading(topic),
            starts=mode(clause.starts for clause in clauses),
            about=self._references(self.links.about(topic)),
            visible=not self._is_history(topic),
            flow=any(_OF_FLOW.search(self.texts[one]) for one in statements),
            advice=statements[0].typical.kind == "advice",
            statements=tuple({self.texts[s]: self._statement(s) for s in statements}.values()),
        )

    def _statement(self, statement: Paraphrases) -> Statement:
        return Statement(
            text=self.texts[statement],
            records=len(statement.reports),
            urgent=not self.urgent.isdisjoint(self.read(self.texts[statement])),
            when=self._references(self.links.causes(statement)),
            not_with=self._references(self.links.contraries(statement)),
            written=tuple(statement.wordings(self.least)),
        )

    def _heading(self, topic: Rivals) -> str:
        """The commonest spelling, which is the same for all of a section's topics."""
        same = (one for one in self.topic_of if one.section == topic.section)
        return mode(use.clause.heading for one in same for use in one.uses)

    def _is_history(self, topic: Rivals) -> bool:
        clause = topic.commonest
        return clause.kind == "history"

    def _text(self, statement: Paraphrases, topic: Rivals) -> str:
        clause = statement.typical
        text = clause.text
        if self.read(text).keys() != self.read(clause.written).keys():  # as in "temporal pallor"
            text = with_blanks(clause.written, None, self.language, self.read)
        is_fragment = self.is_prose and not (is_dependent(text) or topic.about or clause.heading)
        if is_fragment or (is_sentence(text) and not clause.heading):
            return as_sentence(text)
        return text

    def _name(self, topic: Rivals) -> str:
        """The words that most of its statements share. A description is named after its finding."""
        weights = {one.typical: len(one.reports) for one in topic.statements}
        name = naming({clause.text: weight for clause, weight in weights.items()})
        heading = self._heading(topic).strip(":： \n")
        is_form = heading and topic.section not in ("", "impression")
        if self._is_history(topic):
            name = blank("history", self.language)
        elif is_form and (not name or sum(t.section == topic.section for t in self.names) == 0):
            name = heading
        name = BLANK.sub(lambda own: own[0][1:-1], name or self.texts[topic.statements[0]])
        finding = self.names.get(self.topic_of[topic.about[0]]) if topic.about else None
        if finding and not topic.commonest.is_lesion:
            name = f"{finding}{'：' if self.language == 'zh' else ': '}{name}"
        name = re.sub(r"[\[\]]", "", name)[: MAX_NAME - 10].strip() or "topic"
        taken = {*map(name_key, self.names.values())}
        numbered = (name, *(f"{name} {number}" for number in range(2, len(taken) + 3)))
        return next(own for own in numbered if name_key(own) not in taken)

    def _references(self, statements: Sequence[Paraphrases]) -> tuple[str, ...]:
        """A whole topic by its name, and a statement by its text, with its topic if need be."""
        names = []
        for statement in statements:
            topic, text = self.topic_of[statement], self.texts[statement]
            name, is_unique = self.names[topic], self.repeats[name_key(text)] == 1
            is_whole = {*topic.statements} <= {*statements} and name_key(name) not in self.repeats
            if is_whole and (topic.statements[1:] or not is_unique):
                names.append(name)
            else:
                names.append(text if is_unique else f"{name} = {text}")
        return tuple(dict.fromkeys(names))
