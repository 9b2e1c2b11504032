"""Choosing other statements for a draft, without sending its images again.

The service keeps nothing of a request, so the draft's statements travel with it as a handle.
"""

import hashlib

from pydantic import ValidationError

from eyescribe.inference.bundle import BundleMetadata
from eyescribe.inference.statements import Chosen, Composition, StatementWriter, choices_of
from eyescribe.serving.messages import Amended
from eyescribe_data.documents import Section
from eyescribe_data.errors import InputError
from eyescribe_data.findings.blanks import BLANK
from eyescribe_data.record import Eye
from eyescribe_data.statements.template import Template


class _Handle(Section):
    template: str
    """A digest of the statements that its numbers stand for."""
    composition: Composition
    findings: list[str]


def _digest(template: Template) -> str:
    return hashlib.sha256("\n".join(s.text for s in template.statements).encode()).hexdigest()[:16]


def handle_of(
    metadata: BundleMetadata, composition: Composition | None, findings: list[str]
) -> str | None:
    if not (metadata.template and composition):
        return None
    handle = _Handle(
        template=_digest(metadata.template), composition=composition, findings=findings
    )
    return handle.model_dump_json()


def amend(metadata: BundleMetadata, text: str, chosen: Chosen, eye: Eye | None) -> Amended:
    refusal = InputError(
        "This handle is not of this model's version. Ask for a new draft.", "handle"
    )
    try:
        handle = _Handle.model_validate_json(text)
    except ValidationError:
        raise refusal from None
    if not (template := metadata.template) or handle.template != _digest(template):
        raise refusal
    composition, numbers = handle.composition, range(len(template.statements))
    is_whole = len(composition.probabilities) == len(numbers)
    if not (is_whole and composition.selection.held.issubset(numbers)):
        raise refusal
    if choices := choices_of(chosen, template, eye):
        composition = composition.amended(template, choices)
    selection, report = composition.selection, composition.draft(template, eye)
    stated = StatementWriter(metadata).linked.labels_of(selection.stated, handle.findings)
    return Amended(
        report=report,
        blanks=BLANK.findall(report),
        statements=composition.statements(template, eye),
        keywords=sorted(stated.union(selection.findings)),
    )
