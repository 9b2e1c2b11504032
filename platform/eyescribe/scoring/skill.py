"""Whether validation shows that a model can judge a topic from the images."""

from collections.abc import Sequence

import numpy as np

from eyescribe_data.statements.template import Template

LEAST_AUROC, LEAST_Z = 0.65, 1.645
"""Skill is an AUROC of this much that chance gives less than one time in twenty."""
USELESS_AUROC, ENOUGH_CASES = 0.6, 4
USUAL = 0.5
"""A reassuring statement is tested only if it or its opposite is in this share of the reports."""


def skill_of(
    template: Template, pools: Sequence[list[int]], chances: np.ndarray, true: np.ndarray
) -> dict[str, bool]:
    """Whether the model showed skill on validation at each topic.

    By the name of a topic, or the full name of a pooled finding's statement. Doubt is left out.

    `chances` and `true` are (record, statement), with NaN for a truth that is not known.
    A description is tested among the records that have its finding, or the skill at that finding
    would count for it.
    """
    skill, holds = dict[str, bool](), true == 1
    for topic, members, anchors in zip(
        template.topics, template.members, template.anchors, strict=True
    ):
        rows = ~np.isnan(true[:, members]).any(axis=1)
        given = np.ones(len(true))
        if anchors:
            rows &= holds[:, [*anchors]].any(axis=1)
            given = chances[:, [*anchors]].sum(axis=1).clip(1e-6, 1)
        positive = holds[rows][:, members]
        negative = np.stack([_opposed(template, n, holds[rows]) for n in members], axis=1)
        auroc, z, cases = _ranking((chances[:, members] / given[:, None])[rows], positive, negative)
        if anchors and rows.any() and positive.all(axis=0).any():
            # It has no alternative, so it is as well judged as its finding.
            described = template.topic_with(min(anchors)).name
            skill |= {topic.name: skill[described]} if described in skill else {}
        elif auroc >= LEAST_AUROC and z >= LEAST_Z:
            skill[topic.name] = True
        elif auroc < USELESS_AUROC and cases >= ENOUGH_CASES:
            skill[topic.name] = False
    for finding in pools:
        rows = ~np.isnan(true[:, finding]).any(axis=1)
        positive = holds[rows][:, finding].any(axis=1, keepdims=True)
        pooled = chances[rows][:, finding].sum(axis=1, keepdims=True)
        auroc, z, _ = _ranking(pooled, positive, ~positive)
        if auroc >= LEAST_AUROC and z >= LEAST_Z:
            skill |= {template.full_name(n): True for n in finding}
    return skill


def _opposed(template: Template, statement: int, holds: np.ndarray) -> np.ndarray:
    """The records that a statement must be told from.

    A report that leaves out "no mass" may only be shorter, so there they must state the opposite.
    """
    own = holds[:, statement]
    if not template.statements[statement].is_normal:
        return ~own
    topic = template.topic_of[statement]
    findings = [
        n
        for n in template.rivals[statement]
        if not template.statements[n].is_normal
        and (template.topic_of[n] == topic or holds[:, n].sum() <= USUAL * len(own))
    ]
    opposed = holds[:, findings].any(axis=1) & ~own
    return opposed & ((opposed | own).sum() >= USUAL * len(own))


def _ranking(
    scores: np.ndarray, positive: np.ndarray, negative: np.ndarray
) -> tuple[float, float, float]:
    """The mean AUROC of the columns, its z under permutation of the records, and its cases."""
    from scipy.stats import rankdata

    ones, zeros = positive.sum(axis=0), negative.sum(axis=0)
    cases = ones * zeros / np.maximum(ones + zeros, 1)
    if not cases.any():
        return 0.5, 0, 0
    weights = cases * (positive / ones.clip(1) - negative / zeros.clip(1))
    # Ranks among the records that count make the weighted sum that of the AUROCs, less a half.
    counted = positive | negative
    ranks = rankdata(np.where(counted, scores, np.inf), axis=0) - 0.5
    ranks = np.where(counted, ranks / counted.sum(axis=0).clip(1) - 0.5, 0)
    total = float((weights * ranks).sum())
    deviation = np.sqrt(((weights.T @ weights) * (ranks.T @ ranks)).sum() / (len(scores) - 1))
    return 0.5 + total / cases.sum(), total / max(deviation, 1e-12), float(cases.sum())
