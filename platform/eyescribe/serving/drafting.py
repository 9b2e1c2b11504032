"""A model's replies to a batch of requests."""

from collections.abc import Sequence

from eyescribe import caveats
from eyescribe.explanation.attention import explain
from eyescribe.predictor import Inference, Model, Query
from eyescribe.serving.orders import Order
from eyescribe.serving.replies import ModelInfo, PredictedKeyword, Report
from eyescribe_data.errors import InputError

DIGITS = 4


def draft(model: Model, orders: Sequence[Order]) -> list[Report]:
    queries = [
        Query(features, order.flow, order.keywords or None, order.threshold, order.keywords_only)
        for order, features in zip(orders, model.encode([o.pixels for o in orders]), strict=True)
    ]
    return [
        _reply(model, *each) for each in zip(orders, queries, model.infer(queries), strict=True)
    ]


def _reply(model: Model, order: Order, query: Query, inference: Inference) -> Report:
    card, outliers, prediction = model.card, model.outliers(query.features), inference.prediction
    if order.keywords_only:
        due = caveats.of_images(card, outliers)
    else:
        due = caveats.of_record(card, outliers, order.keywords, order.flow)
    explanation = None
    if order.explain:
        try:
            explanation = explain(model, query, inference)
        except InputError:
            due.append(caveats.Caveat("no_attention"))

    predicted = []
    if card.keywords and inference.probabilities is not None:
        chances = dict(zip(card.keywords.phrases, inference.probabilities.tolist(), strict=True))
        predicted = [
            PredictedKeyword(keyword=phrase, probability=round(chances[phrase], DIGITS))
            for phrase in sorted(inference.predicted, key=lambda phrase: -chances[phrase])
        ]
    return Report(
        model=ModelInfo.of(order.source, card),
        report=prediction.report,
        keywords=prediction.keywords,
        keyword_source=prediction.keyword_source,
        predicted_keywords=predicted,
        threshold=inference.threshold,
        explanation=explanation,
        warnings=[*map(str, due)],
        caveats=due,
    )
