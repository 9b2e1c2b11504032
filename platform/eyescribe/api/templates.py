"""`dataset_template`: a dataset's report template, as a file for a clinician to edit."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eyescribe.api.calls import checked, open_settings
from eyescribe.data.datasets import label_scheme, open_dataset, unlearned
from eyescribe.recipes.loading import load_recipe
from eyescribe.scoring.display import Part, Result, TextTable
from eyescribe_data.dataset import Dataset
from eyescribe_data.documents import check_destination, write_file
from eyescribe_data.errors import InputError
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.privacy.sharing import MIN_PATIENTS
from eyescribe_data.statements.discovery import find_template
from eyescribe_data.statements.labels import with_labels
from eyescribe_data.statements.reading import StatementReader
from eyescribe_data.statements.template import Template


@dataclass(frozen=True, repr=False)
class TemplateResult(Result):
    topics: list[dict[str, Any]]
    """Each has its `name`, and its `statements` with their `text` and `records`."""
    coverage: float | None
    """The share of the validation reports' clauses that it can say."""
    path: str | None
    warnings: list[str]

    def parts(self) -> list[Part]:
        rows = [
            [topic["name"] * (not n), own["text"], own["records"]]
            for topic in self.topics
            for n, own in enumerate(topic["statements"])
        ]
        parts: list[Part] = [TextTable(["Topic", "Statement", "Records"], rows)]
        if self.coverage is not None:
            parts.append(f"It can say {self.coverage:.0%} of the validation reports' clauses.")
        then = f"Edit {self.path}, and train with --set findings.template={self.path}"
        return [*parts, then if self.path else "--out FILE.yaml writes it for you to edit."]


@checked
def dataset_template(
    data: str, *, out: str | Path | None = None, lexicon: str | Path | None = None
) -> TemplateResult:
    """Find the topics and statements of a dataset's training reports, or else of its labels.

    `out` is a .yaml file to write them to. It must not exist, since it may hold your edits.
    """
    if out:
        check_destination(Path(out), (".yaml", ".yml"))
        if Path(out).exists():
            raise InputError(f"{out} exists, and may hold your edits. Delete it, or name another.")
    dataset = open_dataset(open_settings().datasets, data)
    if any(entry.report for entry in dataset.entries):
        known = load_lexicon(str(lexicon) if lexicon else None)
        template = find_template(dataset.reported("train"), dataset.manifest.language, known)
    else:
        template = _of_labels(dataset)
    if not template.topics:
        raise InputError(
            f"No clause, keyword or grade of {dataset.manifest.label} is in the training records "
            f"of {MIN_PATIENTS} patients. Import more, or write a template yourself."
        )
    if out:
        write_file(Path(out), template.as_yaml().encode())
    validation = (e.report for e in dataset.entries if e.split == "val" and e.report)
    fields: Any = {"name": True, "statements": {"__all__": {"text", "records"}}}
    return TemplateResult(
        topics=[topic.model_dump(mode="json", include=fields) for topic in template.topics],
        coverage=StatementReader(template).coverage(validation),
        path=str(out) if out else None,
        warnings=[],
    )


def _of_labels(dataset: Dataset) -> Template:
    """A statement for each keyword and grade, in that label's own words."""
    recipe = load_recipe("findings-head-cpu")
    scheme, rare = label_scheme(dataset, recipe), unlearned(dataset, recipe)
    training = (scheme.labelled(entry) for entry in dataset.entries if entry.split == "train")
    counts = Counter(label for entry in training for label in entry.keywords if label not in rare)
    return with_labels(Template(language=scheme.language, topics=()), scheme, counts)
