import numpy as np
import pytest
from PIL import Image

from eyescribe.explanation.attention import explain
from eyescribe.explanation.evidence import evidence_of
from eyescribe.explanation.figure import draw
from eyescribe.explanation.lesions import Target, in_boxes, in_masks, outcomes
from eyescribe.explanation.measures import measure, naming
from eyescribe.inference.predictor import Query
from eyescribe_data import InputError
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.images import encode
from eyescribe_data.preprocessing import prepare
from eyescribe_data.record import Box
from eyescribe_data.text import Tokenizer

WHOLE = (0, 0, 1, 1)
KEYWORDS = ["视网膜脱离", "玻璃体 $\\bad$"]


def explanation_of(model, images, *cues):
    query = Query(model.features([images])[0], *cues)
    return explain(model, query, model.infer([query])[0])


@pytest.fixture(scope="module")
def explained(lab):
    model, record = lab.reader("concat-cpu", "model.flow=true", says="玻璃体").model, lab.records[0]
    return explanation_of(model, record.images * 2, record.blood_flow, KEYWORDS), record.images * 2


def test_each_word_has_a_map_of_each_image_and_weights_by_name(explained):
    explanation, _ = explained
    assert explanation.report == "".join(word.word for word in explanation.words) == "玻璃体" * 12
    assert (explanation.keyword_source, set(explanation.keyword_weights)) == ("expert", {*KEYWORDS})
    for word in explanation.words:
        assert np.shape(word.patches) == (2, 3, 3)
        assert list(word.arteries) == ["oa", "cra", "pca"]
        named = np.sum(word.patches) + sum(word.keywords.values()) + sum(word.arteries.values())
        assert 0.8 < named < 1  # the rest is on the separator


@pytest.mark.usefixtures("font")
@pytest.mark.filterwarnings("error:Glyph")
def test_the_figure_has_every_glyph_and_takes_text_as_text(explained, tmp_path):
    evidence = evidence_of(KEYWORDS, np.ones(2), np.ones((2, 2, 3, 3)), [WHOLE] * 2)
    read = np.zeros((2, 96, 96, 3), np.uint8)
    draw(explained[0], evidence, explained[1], ["模型"], read, tmp_path / "figure.png")
    assert Image.open(tmp_path / "figure.png").width > 1000


def test_a_model_without_attention_or_without_patches_says_so(lab):
    with pytest.raises(InputError, match="attends to nothing"):
        explanation_of(lab.reader("lstm-cpu").model, lab.records[0].images)
    with pytest.raises(InputError, match="no patches"):
        measure(lab.reader("keywords-only-cpu"), lab.eyes.reported("val"), load_lexicon(None))


def test_measures_count_every_word_and_every_box(lab):
    reader, entries = lab.reader("cmn-cpu", says="玻璃体混浊"), lab.eyes.reported("test")
    result = measure(reader, entries, load_lexicon(None))
    assert result.masking["all_words"].count == result.masking["finding_words"].count == 16 * 12
    boxes = [box for record in lab.records if record.split == "test" for box in record.boxes]
    assert result.pointing["random_patch"].count == len(boxes) > 0
    assert not any("does not name" in warning for warning in result.warnings)


def target(row, column, left):
    """On a 4 × 4 grid over the second image, which is 400 wide and 200 high."""
    scores = np.zeros((2, 4, 4))
    scores[1, row, column] = 1
    box = Box(image=1, finding="mass", left=left, right=left + 200, top=0, bottom=50)
    return Target.of("mass", in_boxes([box], [(10, 10), (400, 200)], [WHOLE] * 2, 4), scores)


def test_pointing_tells_a_following_gaze_from_a_fixed_one():
    following = outcomes([target(0, 1, left=0), target(0, 3, left=200)])
    assert following.tolist() == [[1, 2 / 32, 0]] * 2
    fixed = outcomes([target(0, 1, left=0), target(0, 1, left=100)])
    assert fixed.tolist() == [[1, 2 / 32, 1]] * 2
    assert outcomes([target(1, 0, left=0)])[0, 0] == 0


def test_a_findings_words_are_found_however_they_are_cut():
    assert naming(["见", "视网", "膜", "脱离", "。"], ["视网膜脱离"], Tokenizer("zh").split) == [
        1,
        2,
        3,
    ]
    tokens = ["a", "choroidal", "mass", "or", "choroidal", "fold"]
    assert naming(tokens, ["Choroidal mass"], Tokenizer("en").split) == [1, 2]


def test_evidence_boxes_and_masks_lie_on_the_original_image_though_its_margins_were_trimmed():
    pixels, lesion = np.zeros((2, 100, 200), np.uint8)
    pixels[:, 50:150], lesion[30:34, 130:134] = 200, 1
    [region] = prepare([(Image.fromarray(pixels).convert("RGB"), None)], 8, trim=True).regions
    assert region == (0.25, 0, 0.75, 1)
    scores = np.zeros((1, 1, 4, 4))
    scores[0, 0, 1, 3] = 5
    [evidence] = evidence_of(["drusen"], np.array([0.7]), scores, [region])
    assert (evidence.peak.x * 200, evidence.peak.y * 100) == (137.5, 37.5)
    rows, columns = np.nonzero(np.array(evidence.map[0]) == 1)
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (8, 15, 20, 23)
    assert not np.array(evidence.map[0])[:, :8].any()

    box = Box(image=0, finding="drusen", left=130, right=145, top=30, bottom=40)
    mask = encode(Image.fromarray(lesion))
    for inside in (in_boxes([box], [(200, 100)], [region], 4), in_masks([mask], [region], 4)):
        assert np.argwhere(inside).tolist() == [[0, 1, 3]]
