"""Several datasets read as one, so that one model can learn from them all. Nothing is stored."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

from eyescribe_data.dataset import Dataset, Manifest
from eyescribe_data.errors import InputError
from eyescribe_data.findings.labels import declared_grades, disease_named, label_key
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.record import SPLITS, Entry
from eyescribe_data.shards import JoinedShards, Shards


class CombinedManifest(Manifest):
    references: list[str]

    @property
    def reference(self) -> str:
        return ", ".join(self.references)


@dataclass(frozen=True)
class Combination(Dataset):
    """The records of its members, one after another, with one wording for each label."""

    members: tuple[Dataset, ...] = ()

    @property
    def parts(self) -> Sequence[tuple[Dataset, range]]:
        return [*zip(self.members, _rows_of(self.members), strict=True)]

    @property
    def shards(self) -> Shards:
        first, remedy = self.members[0].shards, "Import that dataset again, which repairs it."
        tables = tuple((member.shards, member.manifest.records) for member in self.members)
        return JoinedShards(first.folder, first.shard_rows, remedy, tables)

    @cached_property
    def pictures(self) -> list[list[str]]:
        return [pictures for member in self.members for pictures in member.pictures]

    def stored_entries(self) -> Iterator[Entry]:
        joined = self._joined_labels()
        for member, rows in self.parts:
            for entry in member.entries:
                yield entry._replace(
                    row=rows[entry.row],
                    id=f"{member.manifest.name}/{entry.id}",
                    keywords=[*dict.fromkeys(k for own in entry.keywords for k in joined[own])],
                )

    def _joined_labels(self) -> dict[str, list[str]]:
        """For each keyword, its one wording, and the disease that it grades if that is a label too.

        The wording is the built-in lexicon's, or else the commonest.
        """
        lexicon, language = load_lexicon(None, self.lexicons), self.manifest.language
        read = lexicon.reader(language)
        counts = Counter(k for member in self.members for e in member.entries for k in e.keywords)
        names = {keyword: disease_named(keyword, read) for keyword in counts}
        keys = {keyword: label_key(name, read) for keyword, name in names.items()}
        wordings = {keys[keyword]: names[keyword] for keyword, _ in reversed(counts.most_common())}
        diseases = {
            label_key(grade, read): label_key(disease, read)
            for disease, grades in lexicon.scales(language).items()
            for grade in grades
            # A scheme that has a lexicon knows by itself which disease a grade is of.
            if not (self.scheme and self.scheme.lexicon)
        }
        return {
            keyword: [wordings[own] for own in (key, diseases.get(key, "")) if own in wordings]
            for keyword, key in keys.items()
        }


def _rows_of(members: Sequence[Dataset]) -> list[range]:
    ends = accumulate((member.manifest.records for member in members), initial=0)
    return [range(*bounds) for bounds in pairwise(ends)]


def combine(datasets: Sequence[Dataset]) -> Dataset:
    """These datasets as one. Those with reports come first, and the first gives the language."""
    if len(datasets) == 1:
        return datasets[0]
    reported = [one for one in datasets if any(entry.report for entry in one.entries)]
    members = (*reported, *(one for one in datasets if one not in reported))
    _check(members, reported)
    manifests = [member.manifest for member in members]
    fingerprints = "".join(own.fingerprint for own in manifests)
    manifest = CombinedManifest(
        name="+".join(own.name for own in manifests),
        references=[own.reference for own in manifests],
        fingerprint=hashlib.sha256(fingerprints.encode()).hexdigest()[:16],
        dictionary=[*dict.fromkeys(term for own in manifests for term in own.dictionary)],
        synthetic=any(own.synthetic for own in manifests),
        splits={split: sum(own.splits[split] for own in manifests) for split in SPLITS},
        **manifests[0].model_dump(include={"version", "language", "folder", "shard_rows"}),
        source=None if any(own.source is None for own in manifests) else "",
    )
    pairs = zip(members, _rows_of(members), strict=True)
    withdrawn = frozenset(rows[row] for member, rows in pairs for row in member.withdrawn)
    first = members[0]
    return Combination(first.home, manifest, withdrawn=withdrawn, keys=first.keys, members=members)


def _check(members: Sequence[Dataset], reported: Sequence[Dataset]) -> None:
    for name, count in Counter(member.manifest.name for member in members).items():
        if count > 1:
            raise InputError(f"--data names {name} twice. Give one version of each dataset.")
    if len({one.manifest.language for one in reported}) > 1:
        raise InputError(
            "These datasets have reports in different languages, and a model writes one. Import "
            "the other language's images with only their keywords or grades."
        )
    scales: dict[str, list[str]] = {}
    for member in members:
        for name, bands in declared_grades(member.entries).items():
            if scales.setdefault(name, bands) != bands:
                raise InputError(
                    f"{member.manifest.label} grades {name} in other bands than "
                    f"{', '.join(scales[name])}. Declare the same bands, or another name."
                )
