"""Generated rows in the layouts of well-known data sets: exactly the identifiers and second labels are left out.

As in those sets, the rows are in the order of time, and the attacks come in runs.
"""

import random
from datetime import datetime, timedelta

import pytest

from exai_bench.data import KNOWN

ATTACKS = [""] * 90 + ["DoS"] * 40 + [""] * 30 + ["Scan"] * 40 + ["Theft"] * 40
rng = random.Random()


def one_of(*values):
    return lambda n, attack: rng.choice(values)


def by_class(normal, attacks):
    return lambda n, attack: attacks(attack) if attack else normal


def date(pattern):
    return lambda n, attack: (datetime(2017, 3, 15) + timedelta(seconds=n * 1.7)).strftime(pattern)


def epoch(unit=1):
    return lambda n, attack: round((1.55e9 + n * 0.7 + rng.random() * 9) * unit)


def numbers(names):
    return dict.fromkeys(names.split(), lambda n, attack: round(rng.lognormvariate(4 + bool(attack), 2)))


def address(n, attack):
    return f"192.168.{bool(attack):d}.{rng.randrange(9)}"


def source_port(n, attack):
    return rng.randrange(1024, 65_536)


def counter(n, attack):
    return n + 1


port, protocol = one_of(22, 53, 80, 443), one_of("tcp", "udp")
argus_port, binary = one_of(53, 80, 443, 6667, "0x0303"), by_class(0, lambda _: 1)

LAYOUTS = {  # the identifiers, the honest features, and the labels
    "CIDDS-001": (
        {"Date first seen": date("%Y-%m-%d %H:%M:%S.%f"), "Src IP Addr": address, "Src Pt": source_port,
         "Dst IP Addr": one_of("EXT_SERVER", "DNS", "10004_35", "192.168.1.5")},
        {**numbers("Duration Packets"), "Proto": one_of("TCP  ", "ICMP "), "Dst Pt": port, "Flows": one_of(1),
         "Bytes": one_of("     108", "    1691", "      66", "   1.2 M"), "Flags": one_of(".AP...", "......"),
         "Tos": one_of(0, 32)},
        {"class": by_class("normal", lambda _: rng.choice(["attacker", "victim"])), "attackType": by_class("---", str),
         "attackID": by_class("---", lambda attack: len(attack) * 10 + rng.randrange(3)),
         "attackDescription": by_class("---", lambda attack: "---" if attack == "DoS" else f"{attack} -T 1")},
    ),
    "Bot-IoT": (
        {"pkSeqID": counter, "stime": epoch(), "ltime": epoch(), "saddr": address, "daddr": address,
         "sport": source_port, "seq": lambda n, _: n % 50, "smac": one_of(""), "soui": one_of("")},
        {**numbers("pkts bytes dur mean stddev sum min max spkts rate TnBPSrcIP N_IN_Conn_P_DstIP"), "proto": protocol,
         "flgs": one_of("e", "e s"), "flgs_number": one_of(1, 2), "dport": argus_port, "state": one_of("CON", "REQ")},
        {"attack": binary, "category": by_class("Normal", str),
         "subcategory": by_class("Normal", lambda _: rng.choice(["TCP", "UDP", "HTTP"]))},
    ),
    "raw UNSW-NB15": (
        {"srcip": address, "sport": source_port, "dstip": address, "Stime": epoch(), "Ltime": epoch()},
        {**numbers("dur sbytes Sload Sjit ct_srv_src"), "dsport": argus_port, "proto": protocol,
         "service": one_of("-", "dns"), "stcpb": lambda n, _: rng.randrange(2**32), "sttl": one_of(31, 62, 254),
         "is_sm_ips_ports": lambda n, _: int(n % 7 == 0), "is_ftp_login": lambda n, _: int(n % 7 == 1),
         "ct_ftp_cmd": one_of(0, 1, " ")},
        {"Label": binary, "attack_cat": by_class("", lambda attack: rng.choice([attack, f" {attack} "]))},
    ),
    "TON_IoT": (
        {"ts": epoch(), "src_ip": address, "src_port": source_port, "dst_ip": address},
        {**numbers("duration src_bytes src_ip_bytes dst_ip_bytes"), "dst_port": port, "proto": protocol,
         "conn_state": one_of("S0", "SF"), "dns_qclass": one_of(0, 1), "dns_AA": one_of("-", "T", "F"),
         "http_version": one_of("-", "1.1"), "weird_name": one_of("-", "-", "bad_TCP_checksum")},
        {"label": binary, "type": by_class("normal", str.lower)},
    ),
    "CTU-13": (
        {"StartTime": date("%Y/%m/%d %H:%M:%S.%f"), "SrcAddr": address, "Sport": source_port, "DstAddr": address},
        {**numbers("Dur TotPkts TotBytes SrcBytes"), "Proto": protocol, "Dir": one_of("   ->", "  <->", "  <?>"),
         "Dport": argus_port, "State": one_of("CON", "S_RA"), "sTos": one_of(0, ""), "dTos": one_of(0, "")},
        {"Label": by_class("flow=Background", "flow=From-Botnet-V42-{}".format)},
    ),
    "corrected CICIDS-2017": (
        {"id": counter, "Flow ID": lambda n, _: f"10.0.0.1-10.0.0.2-{n}-80-6", "Src IP": address,
         "Src Port": source_port, "Dst IP": address, "Timestamp": date("%Y-%m-%d %H:%M:%S.%f")},
        {**dict.fromkeys(["Flow Duration", "Total Fwd Packet", "Idle Mean", "Total TCP Flow Time"], numbers("x")["x"]),
         "Dst Port": port, "Protocol": one_of(6, 17), "ICMP Code": one_of(-1, 0), "Fwd PSH Flags": one_of(0, 1),
         "Fwd URG Flags": one_of(0), "Fwd RST Flags": one_of(0, 1)},
        {"Label": by_class("BENIGN", lambda attack: "Theft - Attempted" if attack == "Theft" else attack),
         "Attempted Category": by_class(-1, lambda attack: rng.randrange(6) if attack == "Theft" else -1)},
    ),
    "NetFlow v3": (
        {"FLOW_START_MILLISECONDS": epoch(1000), "FLOW_END_MILLISECONDS": epoch(1000), "IPV4_SRC_ADDR": address,
         "L4_SRC_PORT": source_port, "IPV4_DST_ADDR": address},
        {**numbers("IN_BYTES IN_PKTS OUT_BYTES FLOW_DURATION_MILLISECONDS DURATION_IN SRC_TO_DST_SECOND_BYTES"),
         **numbers("DST_TO_SRC_SECOND_BYTES SRC_TO_DST_AVG_THROUGHPUT SRC_TO_DST_IAT_MIN"), "L4_DST_PORT": port,
         "PROTOCOL": one_of(6, 17), "L7_PROTO": one_of(0.0, 7.178, 91.0), "DNS_QUERY_TYPE": one_of(0, 1)},
        {"Label": binary, "Attack": by_class("Benign", str)},
    ),
    "NSL-KDD with a header": (
        {},
        dict.fromkeys(KNOWN["nsl-kdd"].features, numbers("x")["x"])
        | dict.fromkeys(["protocol_type", "service", "flag"], protocol)
        | {"is_host_login": lambda n, _: int(n % 9 == 0), "is_guest_login": lambda n, _: int(n % 9 == 1)},
        {"outcome": by_class("normal", str.lower), "last_flag": lambda n, attack: rng.randrange(12, 22)},
    ),
}  # fmt: skip
LABELS = {
    "CIDDS-001": ["class", "attackType"],
    "Bot-IoT": ["attack", "category", "subcategory"],
    "raw UNSW-NB15": ["Label", "attack_cat"],
    "TON_IoT": ["label", "type"],
    "CTU-13": ["Label"],
    "corrected CICIDS-2017": ["Label"],
    "NetFlow v3": ["Label", "Attack"],
    "NSL-KDD with a header": ["outcome"],
}


@pytest.mark.parametrize(("layout", "label"), [(name, label) for name in LABELS for label in LABELS[name]])
@pytest.mark.parametrize("shuffled", [False, True])
def test_only_the_honest_features_stay(read, layout, label, shuffled):
    identifiers, honest, labels = LAYOUTS[layout]
    columns = identifiers | honest | labels
    rng.seed(0)
    rows = [[cell(n, attack) for cell in columns.values()] for n, attack in enumerate(ATTACKS)]
    if shuffled:
        rng.shuffle(rows)
    data = read([list(columns), *rows], label=label, normal="" if label == "attack_cat" else None)
    assert data.features == list(honest)
    assert set(data.dropped_columns) == {*identifiers, *labels} - {label}
    assert not {"dport", "dsport", "Dport", "Bytes"} & set(data.categories)
    assert data.separating == []
