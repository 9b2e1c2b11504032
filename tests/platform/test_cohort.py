from eyescribe.publication.cohort import cohort_table
from eyescribe_data.record import Entry


def test_a_value_of_one_patient_alone_is_counted_but_not_shown():
    def entry(row, patient, surgeon):
        cell = {"name": "surgeon", "number": None, "text": surgeon}
        return Entry(row, str(row), "test", "", [], None, patient, None, columns=[cell])

    entries = [entry(0, "a", "X"), entry(1, "b", "X"), entry(2, "c", "Y"), entry(3, "c", "Y")]
    assert cohort_table({"All": entries}).rows[2:] == [
        ["surgeon: X", "2 (50%)"],
        ["surgeon: values of a single patient", "2 (50%)"],
    ]
