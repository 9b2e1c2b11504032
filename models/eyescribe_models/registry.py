"""Every model by name. A model listed here gets every recipe, command and generic test."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from eyescribe_models.config import ModelConfig

if TYPE_CHECKING:
    from eyescribe_models.generator import Learner


class _Entry(NamedTuple):
    # Named rather than imported, so that a recipe can be checked without loading torch.
    path: str
    keywords: bool = False
    """Whether it always reads keywords."""
    switches: tuple[str, ...] = ()
    """Those of the config's `keywords` and `flow` that it has."""
    writes: bool = True
    decides: bool = False
    composes: bool = False


_BOTH, _FLOW = ("keywords", "flow"), ("flow",)
_MODELS = {
    "base": _Entry("base:Base", switches=_BOTH),
    "base-rm": _Entry("r2gen:BaseRM", switches=_BOTH),
    "r2gen": _Entry("r2gen:R2Gen", switches=_BOTH),
    "base-mem": _Entry("cmn:BaseMem", switches=_BOTH),
    "cmn": _Entry("cmn:CMN", switches=_BOTH),
    "findings-first": _Entry(
        "findings_first:FindingsFirst", keywords=True, switches=_FLOW, decides=True
    ),
    "findings-head": _Entry(
        "findings_first:FindingsHead", switches=_FLOW, writes=False, decides=True
    ),
    "statements": _Entry(
        "findings_first:FindingsHead", switches=_FLOW, decides=True, composes=True
    ),
    "keyword-predictor": _Entry("keyword_predictors:KeywordPredictor", writes=False),
    "keyword-spotter": _Entry("keyword_predictors:KeywordSpotter", writes=False),
    "keyword-fusion": _Entry("keyword_fusion:KeywordFusion", keywords=True, switches=_FLOW),
    "image-only": _Entry("keyword_fusion:ImageOnly", switches=_FLOW),
    "keywords-only": _Entry("keyword_fusion:KeywordsOnly", keywords=True, switches=_FLOW),
    "concat": _Entry("keyword_fusion:Concat", keywords=True, switches=_FLOW),
    "lstm": _Entry("baselines.lstm:TwoWayLSTM"),
    "show-and-tell": _Entry("baselines.show_and_tell:ShowAndTell"),
    "semantic-att": _Entry("baselines.semantic_att:SemanticAtt", keywords=True),
    "coatt": _Entry("baselines.coatt:CoAtt", keywords=True),
    "h-coatt": _Entry("baselines.h_coatt:HCoAtt", keywords=True),
    "context-gpt": _Entry("baselines.context_gpt:ContextGPT", keywords=True),
    "deep-context": _Entry("baselines.deep_context:DeepContext", keywords=True),
    "mia": _Entry("baselines.mia:MIA", keywords=True),
}


class Traits(NamedTuple):
    writes: bool
    """Reports. If not, it predicts keywords."""
    reads_keywords: bool
    reads_flow: bool
    decides: bool
    """It decides findings, with calibrated probabilities, before it writes anything."""
    decodes: bool
    """It writes word by word. A model that writes otherwise puts statements together."""


def list_models() -> list[str]:
    return list(_MODELS)


def traits_of(config: ModelConfig) -> Traits:
    """Raises ValueError if the config turns on an input that its model cannot read."""
    entry = _MODELS[config.name]
    for switch, always in (("keywords", entry.keywords), ("flow", False)):
        if getattr(config, switch) and not always and switch not in entry.switches:
            able = ", ".join(name for name, other in _MODELS.items() if switch in other.switches)
            raise ValueError(f"{config.name} has no {switch} switch. These do: {able}")
    keywords, decodes = entry.keywords or config.keywords, entry.writes and not entry.composes
    return Traits(entry.writes, keywords, config.flow, entry.decides, decodes)


def module_of(config: ModelConfig) -> str:
    return f"eyescribe_models.{_MODELS[config.name].path.partition(':')[0]}"


def build_model(config: ModelConfig, *, channels: int, classes: int) -> "Learner":
    """A new model that reads patches of `channels` features and predicts ids below `classes`."""
    return resolve_name(f"eyescribe_models.{_MODELS[config.name].path}")(config, channels, classes)
