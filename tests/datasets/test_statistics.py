from eyescribe_data.summaries.statistics import Distribution, describe

TABLE = """\
id,patient_id,eye,image,report,split,oa_psv
1,p1,left,a.png,Retinal detachment.,train,30
2,p1,right,a.png,No retinal detachment.,train,40
3,p2,right,a.png,retinal  detachment.,test,
4,,,a.png,Vitreous opacity and retinal detachment.,test,35
"""


def test_the_figures_are_those_counted_by_hand(run):
    found = describe(run(TABLE).dataset)
    assert (found.patients, found.without_patient) == (2, 1)
    assert found.eyes == {"left": 1, "right": 2, "unstated": 1}
    assert (found.tokens, found.vocabulary, found.distinct_reports) == (16, 7, 3)
    lengths = found.report_tokens
    assert (lengths.minimum, lengths.mean, lengths.maximum) == (3, 4, 6)
    assert (lengths.edges, lengths.counts) == ([3, 4, 5, 6, 7], [2, 1, 0, 1])
    assert found.findings == {"retinal detachment": 3, "no finding": 1, "vitreous opacity": 1}
    assert (found.test_reports_in_train, found.test_share_in_train) == (1, 0.5)
    assert {name: (d.count, d.median) for name, d in found.blood_flow.items()} == {
        "oa_psv": (3, 35)
    }


def test_a_set_with_keywords_alone_counts_those(run):
    found = describe(run("image,keywords\na.png,drusen;amd\nscans/b.png,amd\n").dataset)
    assert list(found.findings.items()) == [("amd", 2), ("drusen", 1)]
    assert (found.report_tokens, found.test_share_in_train) == (None, None)


def test_rounded_values_fill_their_bins_evenly():
    assert set(Distribution.of([n / 100 for n in range(50, 82)], 0.01).counts) == {2}
