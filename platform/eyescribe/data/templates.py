"""The template that a recipe learns on a dataset: the user's, or that found in its reports."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from eyescribe.recipes.schema import Recipe
from eyescribe_data.dataset import Dataset
from eyescribe_data.findings.labels import LabelScheme
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.record import Entry
from eyescribe_data.statements.discovery import find_template
from eyescribe_data.statements.reading import StatementReader
from eyescribe_data.statements.template import Template, load_template


def users_template(dataset: Dataset, recipe: Recipe, scheme: LabelScheme) -> Template | None:
    """The template in `findings.template`. Its `when` may name any keyword, grade or finding."""
    if not recipe.findings.template:
        return None
    labels = {keyword for entry in dataset.as_stored().entries for keyword in entry.keywords}
    labels |= {
        name
        for s in scheme.declared + scheme.scales(labels)
        for name in (s.name, *s.levels)
        if name
    }
    labels |= {*scheme.read.findings, *scheme.read.findings.values()} if scheme.lexicon else set()
    return load_template(Path(recipe.findings.template), dataset.manifest.language, labels)


def template_for(dataset: Dataset, recipe: Recipe, scheme: LabelScheme) -> Template | None:
    """A recipe's template. It is None for a decoder, and for a findings head without one."""
    if (own := users_template(dataset, recipe, scheme)) or not recipe.composes:
        return own
    lexicon, least = scheme.lexicon or load_lexicon(None), recipe.train.min_patients
    return find_template(dataset.reported("train"), scheme.language, lexicon, least)


def usual_fillings(template: Template, entries: Sequence[Entry], least: int) -> dict[int, str]:
    """Each statement with its blanks as most reports fill them, if enough patients' reports do."""
    reader, counts = StatementReader(template), Counter[tuple[int, str]]()
    patients = defaultdict(set)
    for entry in entries:
        for clause, number in reader.clauses(entry.report, entry.eye):
            if number is None or clause.written == clause.text:
                continue
            if clause.text in template.statements[number].written[:1]:
                counts[number, clause.written] += 1
                patients[number, clause.written].add(entry.patient)
    shared = [pair for pair, _ in counts.most_common() if len(patients[pair]) >= least]
    return dict(reversed(shared))
