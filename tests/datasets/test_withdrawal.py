import pytest

from eyescribe_data import InputError
from eyescribe_data.withdrawal import withdraw

TABLE = "id,patient_id,image,report\n1,p1,a.png,Clear.\n2,p1,a.png,Hazy.\n3,p2,scans/b.png,Mass.\n"


def test_a_withdrawn_patient_leaves_the_new_version_and_stays_out(run, store):
    first = run(TABLE).dataset
    done = withdraw(store, "eyes", ["p1"])
    assert list(done.dataset.records()) == list(first.records())[2:]
    assert (done.removed, done.still_in) == (2, ["eyes@1"])

    again = run(TABLE)
    assert again.dataset == done.dataset
    assert ["withdrawn" in reject.reason for reject in again.rejects] == [True, True]


@pytest.mark.parametrize(
    ("patients", "message"), [(["p1", "p9"], "has a patient p9"), (["p1", "p2"], "empty")]
)
def test_a_mistaken_withdrawal_changes_nothing(run, store, patients, message):
    first = run(TABLE).dataset
    with pytest.raises(InputError, match=message):
        withdraw(store, "eyes", patients)
    assert run(TABLE).dataset == first
