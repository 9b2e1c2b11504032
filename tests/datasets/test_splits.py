from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

ROWS = st.lists(st.tuples(st.integers(0, 12), st.sampled_from(["a.png", "gone.png"])), max_size=20)


# Each example imports a whole file, so it does not matter what the last one stored.
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(ROWS, ROWS, st.integers(0, 99))
def test_patients_stay_whole_and_never_move_and_every_row_is_counted(run, old, new, seed):
    def splits(rows):
        lines = [f"{n},p{p},{image},Clear." for n, (p, image) in enumerate([(0, "a.png"), *rows])]
        imported = run(
            "\n".join(["id,patient_id,image,report", *lines]),
            spec=f"split_seed: {seed}",
            mode="replace",
            skip_bad_rows=True,
        )
        assert imported.dataset.manifest.records + len(imported.rejects) == len(lines)
        assert imported.rows == len(lines)
        return {(entry.patient_id, entry.split) for entry in imported.dataset.entries}

    before, after = splits(old), splits(new + old)
    assert before <= after
    assert len(after) == len({patient for patient, _ in after})
