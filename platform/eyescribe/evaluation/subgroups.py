"""Scores for each subgroup of the records, and a test of each against the rest."""

from dataclasses import replace

import numpy as np

from eyescribe.evaluation.columns import NOT_GIVEN, Grouping
from eyescribe.evaluation.evaluate import Judged
from eyescribe.evaluation.results import Evaluation, GroupTest
from eyescribe.scoring.bootstrap import holm


def with_groups(result: Evaluation, judged: Judged, grouping: Grouping) -> Evaluation:
    """Records without a value are scored as a group too, but take no part in the tests."""
    members = np.array([grouping.group_of(entry) for entry in judged.outcomes.entries])
    names = [name for name in dict.fromkeys([*grouping.names, NOT_GIVEN]) if name in members]
    groups = {name: judged.only((members == name).tolist()).scores() for name in names}
    given, tested = members != NOT_GIVEN, [name for name in names if name != NOT_GIVEN]

    tests: list[GroupTest] = []
    for key, tally in judged.headline.items():
        own = []
        for name in names:
            inside, outside = (
                judged.bootstrap.estimate(tally.over(part))[key]
                for part in (members == name, (members != name) & given)
            )
            gap = inside.apart_from(outside) if name in tested and tested[1:] else None
            own.append(
                GroupTest(name, key, inside.value, inside.interval, gap, gap.p if gap else None)
            )
        if tested[2:]:  # two groups make one test
            p_values = {n: test.p_holm for n, test in enumerate(own) if test.p_holm}
            for n, p in zip(p_values, holm([*p_values.values()]), strict=True):
                own[n] = replace(own[n], p_holm=p)
        tests += own
    return replace(result, by=grouping.column, groups=groups, group_tests=tests)
