"""What a model and its controls say of one split, before any of it is scored."""

from dataclasses import dataclass

from eyescribe.bundle import Card
from eyescribe.corpus import scored
from eyescribe.evaluation.controls import derangement, nearest_neighbours
from eyescribe.evaluation.reading import Pass, Reader, Reading
from eyescribe_data.record import Split
from eyescribe_data.store import Entry


@dataclass(frozen=True)
class Answers:
    card: Card
    model: Reading
    shuffled: Reading
    """With each record given another's images, but its own flow and keywords."""
    neighbours: list[Entry]
    """The nearest training record to each. Empty unless retrieval was asked for."""


def collect(reader: Reader, split: Split, *, retrieval: bool = True) -> Answers:
    card = reader.model.card
    entries, training = (scored(reader.dataset, card.recipe, name) for name in (split, "train"))
    own, others = reader.uses_own_keywords(entries), derangement(len(entries))
    swapped = [e._replace(row=entries[n].row) for e, n in zip(entries, others, strict=True)]
    images_alone = not (own or card.flow)  # then the shuffled answers are the same, reordered
    model, shuffled, known = reader.read(
        [
            Pass(entries, own_keywords=own),
            Pass([] if images_alone else swapped, own_keywords=own),
            Pass(training if retrieval else [], predict=False),
        ]
    )
    if images_alone:
        shuffled = Reading(swapped, [model.answers[n] for n in others])
    nearest = nearest_neighbours(model.means, known.means) if retrieval else []
    return Answers(card, model, shuffled, [training[n] for n in nearest])
