"""A model's replies to a batch of requests."""

from collections.abc import Sequence

from eyescribe.explanation.attention import evidence, explain
from eyescribe.inference.predictor import Inference, Model, Query
from eyescribe.inference.warnings import Caveat, unchecked_note
from eyescribe.serving.amendments import handle_of
from eyescribe.serving.messages import DraftRequest, ModelInfo, PredictedKeyword, Report
from eyescribe_data.errors import InputError

DIGITS = 4


def draft(model: Model, requests: Sequence[DraftRequest]) -> list[Report]:
    features = model.encode([request.pixels for request in requests])
    queries = [
        Query(
            own,
            r.flow,
            r.keywords,
            r.threshold,
            r.keywords_only,
            r.anyway,
            r.eye,
            r.statements,
            r.files,
        )
        for r, own in zip(requests, features, strict=True)
    ]
    return [
        _reply(model, *each) for each in zip(requests, queries, model.draft(queries), strict=True)
    ]


def _reply(model: Model, request: DraftRequest, query: Query, inference: Inference) -> Report:
    metadata, prediction, due = model.metadata, inference.prediction, list(inference.caveats)
    explanation = None
    if request.explain and not prediction.abstained:
        try:
            explanation = explain(model, query, inference)
        except InputError:
            due.append(Caveat("no_attention"))

    predicted, decision, known = [], inference.decision, metadata.keywords
    threshold = known.threshold if known and request.threshold is None else request.threshold
    if known and decision:
        chances = dict(zip(known.phrases, decision.probabilities.tolist(), strict=True))
        predicted = [
            PredictedKeyword(keyword=phrase, probability=round(chances[phrase], DIGITS))
            for phrase in sorted(decision.keywords, key=lambda phrase: -chances[phrase])
        ]
    return Report(
        model=ModelInfo.of(request.source, metadata),
        report=prediction.report,
        keywords=prediction.keywords,
        keyword_source=prediction.keyword_source,
        predicted_keywords=predicted,
        threshold=threshold if known else None,
        findings=prediction.findings,
        grades=prediction.grades,
        blanks=prediction.blanks,
        statements=prediction.statements,
        assessed=prediction.assessed,
        note=unchecked_note(metadata) if Caveat("unchecked") in due else None,
        evidence=evidence(model, query, inference, request.regions) if request.regions else [],
        explanation=explanation,
        composition=inference.composition,
        handle=handle_of(metadata, inference.composition, prediction.keywords),
        triage=prediction.triage,
        abnormal=prediction.abnormal,
        abstained=prediction.abstained,
        warnings=[*map(str, due)],
        caveats=due,
    )
