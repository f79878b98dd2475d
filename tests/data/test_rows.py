"""Labels, duplicates, the split and the sample."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exai_bench.data import delimited, prepare
from exai_bench.data.cells import mix, number, row_keys
from exai_bench.data.rows import Reservoir
from exai_bench.data.sampling import trimmed
from exai_bench.errors import InputError

seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def test_numeric_labels_are_sorted_as_numbers(read, flows):
    data = read(flows(160, labels=("10", "2", "2", "2.0")))
    assert (data.classes, data.labels) == (["2", "10"], {"10": 1, "2": 0, "2.0": 0})


def test_a_class_may_be_named_like_its_column(read, flows):
    assert read(flows(labels=("kind", "None"))).classes == ["None", "kind"]


def test_small_classes_and_unlabelled_rows_are_left_out_and_noted(read, flows):
    data = read([*flows(), *flows(9, 1, ("worm",))[1:], *flows(2, 2, ("",))[1:]])
    assert data.classes == list(data.labels) == ["dos", "normal", "scan"]
    assert data.notes == [
        "Rows left out for having no label in 'kind': 2.",
        "Classes left out for having under 10 distinct rows: worm (9).",
    ]


def test_the_split_is_stratified_and_shares_no_vector(read, flows):
    table = flows()
    data = read([*table, *table[1:], [*table[1][:3], "scan"]])
    assert (np.bincount(data.y_train).tolist(), np.bincount(data.y_test).tolist()) == ([21] * 3, [9] * 3)
    assert len(np.unique(np.vstack([data.X_train, data.X_test]), axis=0)) == 90
    assert data.counts == {"rows read": 181, "duplicate rows": 90, "rows with a conflicting label": 1}


def test_caps_trim_the_largest_classes_first(read, flows, quick):
    data = read(flows(200, labels=("a",) * 9 + ("b",)), profile=replace(quick, train_rows=50, test_rows=20))
    assert (np.bincount(data.y_train).tolist(), np.bincount(data.y_test).tolist()) == ([36, 14], [14, 6])


def test_fill_values_come_from_the_training_rows(read, write):
    train = [["x", "z", "kind"], *([n * n, 0, "ab"[n % 2]] for n in range(21))]
    test = [train[0], ["", 1, "a"], ["inf", 1, "a"], ["-inf", 1, "b"], [999, 1, "b"], ["", 0, "a"]]
    data = read(train, test=write(test, "test.csv"))
    assert sorted(data.X_test[:, 0]) == [0, 100, 400, 999]  # the last row was filled into a training row


def test_a_test_file_in_the_training_folder_is_not_trained_on(read, write, flows):
    folder = write(flows(), "set/train.csv").parent
    data = read(folder, test=write(flows(30, seed=1), "set/test.csv"))
    assert (len(data.y_train), len(data.y_test), data.separate_test) == (90, 30, True)


def test_a_class_without_test_rows_is_noted(read, write, flows):
    data = read(flows(), test=write(flows(20, 1, ("dos", "normal")), "test.csv"))
    assert data.notes == ["Classes without test rows, of which the scores say nothing: scan."]


def test_a_test_file_that_repeats_the_training_rows_is_refused(read, write, flows):
    with pytest.raises(InputError, match="no test row left"):
        read(flows(), test=write(flows(), "test.csv"))


def test_a_streamed_sample_depends_on_content_and_seed_only(read, write, flows, quick, monkeypatch):
    header, *rows = flows(600, labels=("a", "a", "a", "b"))
    small = replace(quick, train_rows=40, test_rows=20)
    monkeypatch.setattr(prepare, "RESERVOIR_ROWS", 0)
    expected = read([header, *rows], profile=small)
    assert "sampled while reading" in expected.notes[0]
    assert (len(expected.y_train), len(expected.y_test)) == (40, 20)
    monkeypatch.setattr(delimited, "BLOCK", 500)
    write([header, *rows[:99:-1]], "set/a.csv")
    folder = write([header, *rows[:200]], "set/b.csv").parent
    assert read(folder, profile=small).fingerprint == expected.fingerprint
    assert read(folder, profile=small, seed=1).fingerprint != expected.fingerprint


def test_keys_are_the_same_everywhere():
    assert mix(np.zeros(1, dtype=np.uint64))[0] == 0xE220A8397B1DCDAF  # SplitMix64's first output
    keys = row_keys([np.array([0.0, -0.0, np.nan, -np.nan]), pa.array(["a"] * 4)], seed=0)
    assert keys[0] == keys[1] != keys[2] == keys[3]


@seeded
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 2)), min_size=1), st.integers(1, 9), st.integers(3, 20))
def test_a_reservoir_is_bounded_and_ignores_order_and_batches(rows, size, capacity):
    def sample(rows, size):
        reservoir = Reservoir(capacity)
        for start in range(0, len(rows), size):
            keys, groups = np.array(rows[start : start + size]).T
            reservoir.add(pa.table({"key": keys}), keys.astype(np.uint64), groups)
        found = reservoir.rows()
        assert found.cells["key"].to_pylist() == found.keys.tolist()
        return list(zip(found.keys, found.groups, found.copies, strict=True))

    found = sample(rows, size)
    assert found == sample(rows[::-1], len(rows))
    assert len(found) <= capacity
    assert all(copies == rows.count((key, group)) for key, group, copies in found)


@seeded
@given(st.lists(st.integers(0, 3), min_size=1), st.integers(1, 20))
def test_a_class_is_trimmed_only_if_it_stays_among_the_largest(labels, total):
    y = np.array(labels)
    before, after = np.bincount(y, minlength=4), np.bincount(y[trimmed(y, total)], minlength=4)
    assert after.sum() == min(total, len(y))
    assert (after[after < before] >= after.max() - 1).all()


@seeded
@given(st.floats(allow_nan=False))
def test_a_number_survives_either_decimal_mark(value):
    assert number(repr(value), ".") == number(repr(value).replace(".", ","), ",") == value


@pytest.mark.parametrize(
    ("spelled", "value"),
    [("1 234,5", 1234.5), ("1'234.5", 1234.5), ("−3", -3), ("(3)", -3), ("3-", -3), ("1,234", None)],
)
def test_spellings_without_a_known_decimal_mark(spelled, value):
    assert number(spelled, None) == value
