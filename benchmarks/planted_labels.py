"""How many planted wrong labels `dataset audit` puts first.

It copies a dataset of keywords, gives one record in twenty the keywords of a random record that has
other ones, and counts those among the audit's first tenth of the records.

python benchmarks/planted_labels.py DATASET
"""

import json
import random
import sys
from dataclasses import replace

import eyescribe
from eyescribe.settings import Settings, guard_this_process


def main(data: str) -> None:
    guard_this_process()
    store, rng = Settings.from_environment().datasets, random.Random(0)
    source, name = store.open(data), f"{data}-with-wrong-labels"
    entries = [entry for entry in source.entries if entry.keywords]
    wrong = {
        entry.id: rng.choice(
            [e.keywords for e in entries if {*e.keywords}.isdisjoint(entry.keywords)]
        )
        for entry in rng.sample(entries, len(entries) // 20)
    }
    records = (replace(r, keywords=wrong.get(r.id, r.keywords)) for r in source.records())
    store.add(name, records, language=source.manifest.language)
    audit = eyescribe.dataset_audit(name, eyescribe.train("best-cpu", name).model, share=0.1)
    print(json.dumps({"planted": len(wrong), "found": len(wrong.keys() & audit.doubtful)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
