"""Keyword fusion without the attention: the decoder reads patches and keywords side by side."""

from torch import Tensor

from eyescribe_models.attended import Attended
from eyescribe_models.image_only import ImageOnly
from eyescribe_models.source import Rows, Source


class Concat(ImageOnly):
    def context(self, source: Source) -> Rows:
        rows = Rows(self.project(source.patches), source.present).then(self.words.keywords(source))
        return rows.holding(self.refine(rows.values))

    def name_rows(self, weights: Tensor, source: Source) -> Attended:
        return Attended(*weights.tensor_split([source.patches.shape[1]], dim=1))
