"""How often a model clears a disease that it never learned.

It copies a dataset of keywords, without the training and validation records whose keywords have
one of the given words. It trains `best-cpu` on that copy, and counts the triage of the test split.

python benchmarks/unknown_diseases.py DATASET WORD…
"""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import eyescribe
from eyescribe.evaluation.batch import Pass, open_reader
from eyescribe.evaluation.health import true_health
from eyescribe.settings import Settings, guard_this_process


def main(data: str, *words: str) -> None:
    guard_this_process()
    settings = Settings.from_environment()
    source, name = settings.datasets.open(data), f"{data}-with-fewer-diseases"

    def unknown(keywords: Sequence[str]) -> list[str]:
        return [word for word in words if any(word in keyword for keyword in keywords)]

    kept = (r for r in source.records() if r.split == "test" or not unknown(r.keywords))
    copy = settings.datasets.add(name, kept, language=source.manifest.language)
    reader = open_reader(Path(eyescribe.train("best-cpu", data=name).model), copy, settings, 1)
    entries = copy.labelled("test")
    [reading], healthy = (
        reader.read([Pass(entries)]),
        true_health(reader.model.metadata, copy, entries),
    )
    counts: dict[str, Counter[str | None]] = defaultdict(Counter)
    for entry, answer, is_healthy in zip(entries, reading.answers, healthy, strict=True):
        for group in unknown(entry.keywords) or ["healthy" if is_healthy else "known diseases"]:
            counts[group][answer.prediction.triage] += 1
    print(json.dumps(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
