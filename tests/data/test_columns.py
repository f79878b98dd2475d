"""Which columns become features."""

import pytest

from exai_bench.errors import InputError

LEFT_OUT = [
    ("", lambda n, _: n, "a row number"),
    ("zeile", lambda n, _: n + 500, "a row number"),
    ("Flow ID", lambda n, _: f"f{n}", "a flow id"),
    ("ticket_id", lambda n, _: n * 97, "an id"),
    ("peer", lambda n, _: f"10.0.0.{n % 7}", "an address"),
    ("peer", lambda n, _: f"fe80::{n % 7}", "an address"),
    ("src_port", lambda n, _: n % 7, "a source port"),
    ("seen", lambda n, _: f"2024-03-01 10:{n % 7:02}:00", "a timestamp"),
    ("ts", lambda n, _: 1.7e9 + n * 7.5, "a timestamp"),
    ("capture_time", lambda n, _: 45_000 + n / 64, "a timestamp"),
    ("TOTAL_FLOWS_EXP", lambda n, _: n * 9, "a running counter"),
    ("sizes", lambda n, _: f"48,,,{n}", "a list of values"),
    ("payload", lambda n, _: f"GET /{n}", "differs in nearly every row"),
    ("spare", lambda n, _: "", "empty"),
    ("bad", lambda n, label: int(label != "normal"), "gives the label away"),
    ("tool", lambda n, label: label if label == "normal" else f"{label}{n % 2}", "gives the label away"),
    ("attack_type", lambda n, label: label if n else "normal", "a second label"),
    ("attack_cat_encoded", lambda n, label: 2 * len(label) + n % 2, "a second label"),
    ("kind_dos", lambda n, label: int(label == "dos"), "a second label"),
]
HONEST = [
    ("syn_rate", lambda n, label: n / 100 + 10 * len(label)),  # separates all classes
    ("failed_logins", lambda n, label: 0 if label == "normal" else 1 + n % 4),
    ("land", lambda n, label: int(label == "dos")),
    ("service", lambda n, label: "icmp" if label == "scan" else "http"),
    ("vlan_id", lambda n, _: n % 4),
    ("time", lambda n, _: n * 0.37),
    ("dst_port", lambda n, _: n * 211),
    ("category", lambda n, _: "ab"[n % 2]),
    ("version", lambda n, _: f"1.2.{n % 4}"),
    ("bytes, fwd [s]", lambda n, _: n % 11),
    ("协议ID", lambda n, _: n % 4),
]


@pytest.mark.parametrize(("name", "make", "reason"), LEFT_OUT)
def test_identifiers_and_leaks_are_left_out_with_the_reason(read, flows, with_column, name, make, reason):
    data = read(with_column(flows(), name, make))
    assert data.features == ["duration", "bytes", "proto"]
    assert reason in data.dropped_columns[name or "Unnamed: 0"]


@pytest.mark.parametrize(("name", "make"), HONEST)
def test_honest_features_stay_under_their_own_name(read, flows, with_column, name, make):
    assert read(with_column(flows(), name, make)).features[0] == name


@pytest.mark.parametrize(("target", "other"), [("attack_cat", "label"), ("label", "attack_cat")])
def test_unsw_nb15_has_neither_id_nor_label_as_a_feature(read, flows, with_column, target, other):
    table = with_column(flows(), "label", lambda n, label: int(label != "normal"))
    table = with_column(table, "id", lambda n, _: n + 1)
    table[0][-1] = "attack_cat"
    data = read(table, label=target)
    assert data.features == ["duration", "bytes", "proto"]
    assert list(data.dropped_columns) == ["id", other]


def test_keep_and_drop_override(read, flows, with_column):
    table = with_column(flows(), "src_ip", lambda n, _: f"10.0.0.{n}")
    data = read(with_column(table, "copy", lambda n, label: label), keep=("src_ip", "copy"), drop=("bytes",))
    assert data.features == ["copy", "src_ip", "duration", "proto"]
    assert (data.identifiers, data.dropped_columns) == (["src_ip"], {"bytes": "dropped on request"})
    assert len(data.categories["src_ip"]) == 90
    assert "gives the label away" in data.notes[0]


def test_columns_gives_exactly_these_as_the_model_spells_them(read, flows, with_column):
    table = with_column(flows(), " sport", lambda n, _: n)
    data = read(table, columns=("proto", " sport", "duration"))
    assert data.features == list(data.to_frame(data.X_test)) == ["proto", " sport", "duration"]
    assert (data.identifiers, data.categorical) == ([" sport"], [0])
    assert data.dropped_columns == {"bytes": "not among the model's columns"}


def test_a_known_layout_can_keep_an_identifier(read, cicids, with_column):
    data = read(with_column(cicids(), "Source IP", lambda n, _: f"10.0.0.{n % 3}"), label=None, keep=("Source IP",))
    assert data.identifiers == list(data.categories) == ["Source IP"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ("byts",)}, "Unknown column 'byts'. Did you mean 'bytes'"),
        ({"drop": ("nothing",)}, "Unknown column 'nothing'"),
        ({"keep": ("kind",)}, "is the label"),
        ({"keep": ("bytes",), "drop": ("bytes",)}, "also in drop"),
        ({"drop": ("duration", "bytes", "proto")}, "no column left"),
    ],
)
def test_bad_options(read, flows, options, message):
    with pytest.raises(InputError, match=message):
        read(flows(), **options)


def test_categories_that_differ_in_case_stay_apart_with_a_note(read, flows):
    data = read([*flows(), ["1", "1", "TCP", "dos"]])
    assert sorted(data.categories["proto"]) == ["TCP", "tcp", "udp"]
    assert "count as different categories" in data.notes[0]
    assert "TCP" not in data.notes[0]
    assert "'TCP'" in data.private_notes[0]


def test_order_gives_the_data_of_a_file_in_that_order(read, flows):
    expected = read([[row[2], row[0], row[1], row[3]] for row in flows()])
    order = tuple(expected.features)
    assert read(flows(), order=order).fingerprint == expected.fingerprint
    assert read(flows(), order=order, columns=order[::-1]).fingerprint == expected.fingerprint
    assert read(flows(), order=order[:2]).features == ["duration", "bytes", "proto"]


def test_text_that_settles_the_class_stays_with_a_note(read, flows, with_column):
    data = read(with_column(flows(), "capture", lambda n, label: f"{label}{n % 2}.pcap"))
    assert data.features[0] == "capture"
    assert data.notes == ["Each value of the column 'capture' belongs to one class. Drop it if it is no real feature."]


def test_the_label_is_found_whatever_its_case(read, flows):
    data = read(flows(), label=" Kind")
    assert (data.label, str(data)) == ("kind", "flows: 3 features, 3 classes, 63 training and 27 test rows")
