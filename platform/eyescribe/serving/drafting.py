"""A model's replies to a batch of requests."""

from collections.abc import Sequence

from eyescribe.explanation.attention import explain
from eyescribe.inference.predictor import Inference, Model, Query
from eyescribe.inference.warnings import Caveat, of_images, of_record
from eyescribe.serving.messages import DraftRequest, ModelInfo, PredictedKeyword, Report
from eyescribe_data.errors import InputError

DIGITS = 4


def draft(model: Model, requests: Sequence[DraftRequest]) -> list[Report]:
    queries = [
        Query(
            features,
            request.flow,
            request.keywords or None,
            request.threshold,
            request.keywords_only,
        )
        for request, features in zip(
            requests, model.encode([o.pixels for o in requests]), strict=True
        )
    ]
    return [
        _reply(model, *each) for each in zip(requests, queries, model.infer(queries), strict=True)
    ]


def _reply(model: Model, request: DraftRequest, query: Query, inference: Inference) -> Report:
    metadata, unfamiliar, prediction = (
        model.metadata,
        model.out_of_distribution(query.features),
        inference.prediction,
    )
    if request.keywords_only:
        due = of_images(metadata, unfamiliar)
    else:
        due = of_record(metadata, unfamiliar, request.keywords, request.flow)
    explanation = None
    if request.explain:
        try:
            explanation = explain(model, query, inference)
        except InputError:
            due.append(Caveat("no_attention"))

    predicted = []
    if metadata.keywords and inference.probabilities is not None:
        chances = dict(
            zip(metadata.keywords.phrases, inference.probabilities.tolist(), strict=True)
        )
        predicted = [
            PredictedKeyword(keyword=phrase, probability=round(chances[phrase], DIGITS))
            for phrase in sorted(inference.predicted, key=lambda phrase: -chances[phrase])
        ]
    return Report(
        model=ModelInfo.of(request.source, metadata),
        report=prediction.report,
        keywords=prediction.keywords,
        keyword_source=prediction.keyword_source,
        predicted_keywords=predicted,
        threshold=inference.threshold,
        explanation=explanation,
        warnings=[*map(str, due)],
        caveats=due,
    )
