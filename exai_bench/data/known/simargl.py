"""SIMARGL, the releases of 2021 and 2022 (Mihailescu et al., Sensors 21(13):4319, 2021)."""

from exai_bench.data.known.layout import Layout

TEXT = ["PROTOCOL_MAP", "L7_PROTO_NAME", "BIFLOW_DIRECTION", "DIRECTION", "FIREWALL_EVENT"]
NUMBERS = [
    "FLOW_DURATION_MICROSECONDS", "FLOW_DURATION_MILLISECONDS", "FLOW_ACTIVE_TIMEOUT", "FLOW_INACTIVE_TIMEOUT",
    "FRAME_LENGTH", "IN_BYTES", "IN_PKTS", "OUT_BYTES", "OUT_PKTS", "L4_DST_PORT", "MIN_IP_PKT_LEN", "MAX_IP_PKT_LEN",
    "OOORDER_IN_PKTS", "OOORDER_OUT_PKTS", "PROTOCOL", "RETRANSMITTED_IN_BYTES", "RETRANSMITTED_IN_PKTS",
    "RETRANSMITTED_OUT_BYTES", "RETRANSMITTED_OUT_PKTS", "SAMPLING_INTERVAL", "SRC_TOS", "DST_TOS", "TCP_FLAGS",
    "TCP_WIN_MAX_IN", "TCP_WIN_MAX_OUT", "TCP_WIN_MIN_IN", "TCP_WIN_MIN_OUT", "TCP_WIN_MSS_IN", "TCP_WIN_MSS_OUT",
    "TCP_WIN_SCALE_IN", "TCP_WIN_SCALE_OUT",
]  # fmt: skip

LAYOUT = Layout(
    title="SIMARGL",
    label_columns=["LABEL", "ALERT"],
    classes={
        "Normal": ["Normal flow", "None"],
        "DoS": ["Denial of Service", "Denial of Service R-U-Dead-Yet", "Denial of Service Slowloris"],
        "Port Scan": ["Port Scanning", "SYN Scan - aggressive", "XMAS Scan", "NULL Scan", "FIN Scan", "UDP Scan"],
        "Malware": [],
    },
    features=[*TEXT, *NUMBERS],
    text=TEXT,
    no_features=dict.fromkeys(["ANOMALY", "ALERT"], "a second label"),
    biased_rule=("FLOW_DURATION_MILLISECONDS", 10_000.0),
    whole="about 30 million rows in its 2022 release",
    sample_below=10_000_000,
    how_to_get=(
        "Log in to Kaggle, download https://www.kaggle.com/datasets/h2020simargl/simargl2022 or "
        "https://www.kaggle.com/datasets/h2020simargl/simargl2021-network-intrusion-detection-dataset, "
        "and put the zip or the CSV files of one release in the data folder's simargl/."
    ),
)
