"""Finding a template in reports, reading by it, and composing drafts. All reports are invented."""

import random
from itertools import combinations

import pytest

from eyescribe_data import InputError
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.record import Entry
from eyescribe_data.statements.clauses import clauses_of
from eyescribe_data.statements.composition import Composer, Judgement, Selection
from eyescribe_data.statements.discovery import find_template
from eyescribe_data.statements.layout import draft_of
from eyescribe_data.statements.meaning import meaning_of
from eyescribe_data.statements.reading import StatementReader
from eyescribe_data.statements.template import load_template


def entries(reports):
    return [
        Entry(n, str(n), "train", text, [], None, str(n), None) for n, text in enumerate(reports)
    ]


def found(reports, language="en"):
    return find_template(entries(reports), language, load_lexicon(None))


def form(rng):
    """A screening form of five lines, whose advice follows from its grade."""
    grade = rng.choice(["No", "No", "Mild", "Severe"])
    retina = {
        "No": "No haemorrhages",
        "Mild": "A few microaneurysms",
        "Severe": "Many blot haemorrhages",
    }[grade]
    disc = rng.choice(["Pink and sharp", "Pink and sharp", "Pale"])
    advice = "Refer within 6 weeks" if grade == "Severe" else "Rescreen in 12 months"
    lens = rng.choice(["Clear", "Clear", "Cloudy"])
    return (
        f"Lens: {lens}\nDisc: {disc}\nRetina: {retina}\n"
        f"Impression: {grade} diabetic retinopathy\nPlan: {advice}"
    )


def prose(rng):
    """A chest report, of which no lexicon here knows a word."""
    heart = rng.choice(
        ["The heart size is normal", "Heart size is normal", "The heart is mildly enlarged"] * 2
        + ["The heart is severely enlarged"]
    )
    lungs = rng.choice(["The lungs are clear", "The lungs appear clear"])
    if rng.random() < 0.3:
        seen = f"A nodule is seen in the left lung, measuring {rng.randint(4, 20)} mm"
        return f"{heart}. {seen}. No pleural effusion. Impression: pulmonary nodule."
    effusion = rng.choice(["No pleural effusion"] * 3 + ["Possible pleural effusion"])
    return f"{heart}. {lungs}. {effusion}."


def chinese(rng):
    size = rng.choice(["甲状腺大小正常", "甲状腺大小正常", "甲状腺轻度增大", "甲状腺明显增大"])
    if rng.random() < 0.4:
        margin = rng.choice(["边界清晰", "边界清楚", "边界不清晰"])
        return f"{size}。左叶可见一低回声结节，{margin}。提示：甲状腺结节。"
    return f"{size}。腺体内未见结节。"


def corpus(write, count=120):
    rng = random.Random(0)
    return [write(rng) for _ in range(count)]


@pytest.fixture(scope="module")
def screening():
    return found(corpus(form))


@pytest.fixture(scope="module")
def chest():
    return found(corpus(prose))


@pytest.fixture(scope="module")
def thyroid():
    return found(corpus(chinese), "zh")


def texts(template):
    return [{statement.text for statement in topic.statements} for topic in template.topics]


def number(template, text):
    [own] = (n for n, statement in enumerate(template.statements) if statement.text == text)
    return own


def judging(template, likely, unjudged=()):
    """A model that is sure of these statements, and can judge all topics but those."""
    chances = [0.9 if one.text in likely else 0.02 for one in template.statements]
    judged = {
        n
        for n in range(len(chances))
        if template.topic_with(n).name not in unjudged and not template.topic_with(n).advice
    }
    return Judgement(chances, [], [], judged)


def body(template, selection):
    return draft_of(template, selection, None, []).rpartition("\n")[0]


def choosing(template, selection, text, leave_out=False):
    own = number(template, text)
    return Composer(template).amend(selection, {template.topic_of[own]: None if leave_out else own})


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("the disc margin is blurred", "blurry edges of the disc"),
        ("the macula cannot be located", "the macula is unlocatable"),
        ("边界清晰", "边缘清楚"),
    ],
)
def test_paraphrases_are_alike(one, other):
    assert meaning_of(one).likeness(meaning_of(other)) == 1


@pytest.mark.parametrize(
    "clauses",
    [
        ["moderate cataract", "severe cataract", "no cataract", "possible cataract", "cataract"],
        ["the macula can be located", "the macula cannot be located"],
        ["blood signal (+)", "blood signal (++)", "blood signal (-)"],
        ["hard exudates", "soft exudates"],
        ["BI-RADS 3", "BI-RADS 4"],
        ["边界清晰", "边界欠清晰", "边界不清晰"],
        ["可见低回声结节", "可见高回声结节", "未见低回声结节", "可疑低回声结节"],
    ],
)
def test_denials_doubts_degrees_and_opposites_never_join(clauses):
    for one, other in combinations(map(meaning_of, clauses), 2):
        assert one.likeness(other) == 0


def test_a_list_keeps_its_denial_and_its_verb():
    report = "No tear, hole or detachment. The disc, vessels, and macula are clear, with a scar."
    assert [clause.text for clause in clauses_of(report, "en")] == [
        "No tear, hole or detachment",
        "The disc, vessels, and macula are clear",
        "with a scar",
    ]


def test_a_forms_lines_are_its_topics(screening):
    assert [topic.name for topic in screening.topics[:3]] == ["Lens", "Disc", "Retina"]
    assert texts(screening) == [
        {"Clear", "Cloudy"},
        {"Pink and sharp", "Pale"},
        {"No haemorrhages", "A few microaneurysms", "Many blot haemorrhages"},
        {f"{grade} diabetic retinopathy" for grade in ("No", "Mild", "Severe")},
        {"Refer within 6 weeks", "Rescreen in 12 months"},
    ]


def test_a_draft_keeps_the_forms_lines_and_its_advice_follows_from_the_findings(screening):
    likely = {"Cloudy", "Pale", "Many blot haemorrhages", "Severe diabetic retinopathy"}
    selection = Composer(screening).decide(judging(screening, likely | {"Rescreen in 12 months"}))
    assert draft_of(screening, selection, None, ["Lens", "Disc"]) == (
        "Lens: Cloudy\nDisc: Pale\nRetina: Many blot haemorrhages\n"
        "Impression: Severe diabetic retinopathy\nPlan: Refer within 6 weeks\n"
        "The model assessed only: Lens; Disc. It looked for nothing else."
    )
    assert body(screening, choosing(screening, selection, "No diabetic retinopathy")) == (
        "Lens: Cloudy\nDisc: Pale\nRetina: [check: Retina]\n"
        "Impression: No diabetic retinopathy\nPlan: Rescreen in 12 months"
    )


def test_a_topic_that_is_not_judged_is_left_open_with_its_usual_wording(screening):
    likely = {"Clear", "Pale", "No haemorrhages", "No diabetic retinopathy"}
    selection = Composer(screening).decide(judging(screening, likely, unjudged=["Disc"]))
    assert body(screening, selection).splitlines()[:2] == ["Lens: Clear", "Disc: [check: Disc]"]
    assert selection.offered == {number(screening, "Pink and sharp")}
    chosen = choosing(screening, selection, "Pale")
    assert (chosen.stated - selection.stated, chosen.offered) == (
        {number(screening, "Pale")},
        set(),
    )


def test_prose_of_another_organ_needs_no_lexicon(chest):
    assert {"No pleural effusion", "Possible pleural effusion"} in texts(chest)
    [heart] = (topic for topic in chest.topics if "heart" in topic.name)
    assert len(heart.statements) == 3
    assert sum(statement.records for statement in heart.statements) == 120
    assert StatementReader(chest).coverage(corpus(prose, 200)[120:]) == 1


def test_a_description_comes_and_goes_with_its_finding(chest):
    likely = {"The heart is mildly enlarged", "pulmonary nodule", "No pleural effusion"}
    selection = Composer(chest).decide(judging(chest, likely))
    assert body(chest, selection) == (
        "The heart is mildly enlarged. A nodule is seen in the [side] lung, measuring [size]. "
        "No pleural effusion. Impression: pulmonary nodule."
    )
    without = choosing(chest, selection, "pulmonary nodule", leave_out=True)
    assert (
        body(chest, without) == "The heart is mildly enlarged. [check: lungs]. No pleural effusion."
    )
    assert body(chest, choosing(chest, without, "pulmonary nodule")) == body(chest, selection)


def test_chinese_reports_give_topics_and_drafts(thyroid):
    assert {"甲状腺大小正常", "甲状腺轻度增大", "甲状腺明显增大"} in texts(thyroid)
    [margin] = (topic for topic in thyroid.topics if "边界" in topic.name)
    assert len(margin.statements) == 2
    selection = Composer(thyroid).decide(
        judging(thyroid, {"甲状腺轻度增大", "甲状腺结节", "边界不清晰"})
    )
    assert body(thyroid, selection) == (
        "甲状腺轻度增大。[侧别]叶可见一低回声结节，边界不清晰。提示：甲状腺结节。"
    )


@pytest.mark.parametrize("name", ["screening", "chest", "thyroid"])
def test_no_probabilities_or_choices_give_a_draft_that_contradicts_itself(name, request):
    template, rng = request.getfixturevalue(name), random.Random(0)
    composer, read, every = Composer(template), StatementReader(template), template.statements
    for _ in range(100):
        judged = {n for n in range(len(every)) if rng.random() < 0.9}
        selection = composer.decide(Judgement([rng.random() for _ in every], [], [], judged))
        for _ in range(3):
            held = selection.held
            assert not any(template.rivals[n] & held for n in held)
            anchors = (template.anchors[template.topic_of[n]] for n in held)
            assert all(own & held for own in anchors if own)
            assert read(draft_of(template, selection, None, [])) == sorted(selection.stated)
            choice = rng.randrange(len(every))
            selection = composer.amend(selection, {template.topic_of[choice]: choice})
            assert choice in selection.stated


def test_no_draft_calls_vessels_both_discernible_and_not():
    hazy, clear = "血管二级分支不可辨认，边缘模糊。", "细小血管可辨认但边缘轻度模糊。"
    between = "血管二级分支可辨认，但边缘模糊。"
    template = found([hazy] * 5 + [clear] * 5 + [between] * 9 + ["视盘清晰。"] * 60, "zh")
    judgement = judging(template, {"血管二级分支不可辨认", "但边缘模糊", clear[:-1]})
    assert body(template, Composer(template).decide(judgement)) in (hazy, clear)


def test_nothing_of_a_few_patients_gets_in():
    reports = corpus(prose)
    reports[0] += " Discussed with Mrs Quillfeather."
    reports[1] += " Discussed with Mrs Quillfeather."
    reports[2] += " The lungs of Zebedee are clear."
    own = entries(reports)
    own += [own[0]._replace(row=200 + n) for n in range(9)]  # one patient's many visits
    written = find_template(own, "en", load_lexicon(None)).as_yaml()
    assert ("Quillfeather" in written, "Zebedee" in written) == (False, False)


def test_a_history_is_always_left_to_the_clinician():
    template = found([f"Known diabetic for 12 years. {report}" for report in corpus(prose)])
    assert not template.topics[0].visible


@pytest.mark.parametrize(("name", "language"), [("screening", "en"), ("thyroid", "zh")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_written_template_loads_unchanged(name, language, encoding, request, tmp_path):
    template, file = request.getfixturevalue(name), tmp_path / "template.yaml"
    file.write_text(template.as_yaml(), encoding=encoding, newline="\r\n")
    assert load_template(file, language, []).model_dump() == template.model_dump()


def test_the_manuals_template_gives_its_advice(checkout, tmp_path):
    manual = (checkout / "docs/templates.md").read_text()
    (tmp_path / "manual.yaml").write_text(manual.split("```yaml")[1].split("```")[0])
    template = load_template(tmp_path / "manual.yaml", "en", [])
    judgement = judging(template, {"The vitreous is clear"}, unjudged=["pressure"])
    chosen = choosing(template, Composer(template).decide(judgement), "vitreous haemorrhage")
    assert body(template, chosen) == (
        "[check: pressure]. Impression: vitreous haemorrhage.\nPlan: Refer today."
    )


def test_a_template_can_be_written_from_nothing(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "topics:\n"
        "- {name: disc, statements: [The disc is healthy, The disc is swollen]}\n"
        "- name: pressure\n  visible: false\n  statements: [The pressure is normal]\n"
    )
    template = load_template(tmp_path / "mine.yaml", "en", [])
    selection = Selection(stated=frozenset({1}), offered=frozenset({2}))
    assert draft_of(template, selection, "left", ["disc"]) == (
        "Left eye. The disc is swollen. [check: pressure].\n"
        "The model assessed only: disc. It looked for nothing else."
    )


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("- name: b\n  statement: [y]", "line 5.*statement"),
        ("- name: b\n  statements: []", "line 5"),
        ("- name: a\n  statements: [y]", "line 4.*two topics are called a"),
        ("- name: b\n  about: z\n  statements: [y]", "line 5.*no other statement or topic"),
        ("- name: b\n  statements:\n  - y\n  - Y.", "line 7.*twice"),
        ("- name: b\n  statements:\n  - {text: y, when: drusn}", "line 6.*Did you mean drusen"),
        ("- name: b\n  statements:\n  - {text: y, urgent: very}", "line 6.*urgent"),
        ("- name: b\n   statements: [y]", "line 5"),
        ("language: zh", "line 4.*the dataset in en"),
    ],
)
def test_a_bad_template_is_refused_with_its_line(last, message, tmp_path):
    (tmp_path / "bad.yaml").write_text(f"topics:\n- name: a\n  statements: [x]\n{last}\n")
    with pytest.raises(InputError, match=message):
        load_template(tmp_path / "bad.yaml", "en", ["drusen"])
