from eyescribe.publication.cohort import cohort_table
from eyescribe_data.record import Entry


def test_a_value_of_too_few_patients_is_counted_but_not_shown():
    def entry(row, patient, surgeon):
        cell = {"name": "surgeon", "number": None, "text": surgeon}
        return Entry(row, str(row), "test", "", [], None, patient, None, columns=[cell])

    entries = [*map(entry, range(6), "abcdde", "XXXYYY")]
    assert cohort_table({"All": entries}).rows[2:] == [
        ["surgeon: X", "3 (50%)"],
        ["surgeon: values of under 3 patients", "3 (50%)"],
    ]
