"""NSL-KDD (Tavallaee, Bagheri, Lu and Ghorbani, IEEE CISDA 2009)."""

from exai_bench.data.known.layout import Download, Layout

MIRROR = "https://raw.githubusercontent.com/defcom17/NSL_KDD/27bbbdf5c5cccf9970b8b6037a0f19dc09c5a0a9"
TRAIN, TEST = "KDDTrain+.txt", "KDDTest+.txt"
FEATURES = [
    "duration", "protocol_type", "service", "flag", "src_bytes", "dst_bytes", "land", "wrong_fragment", "urgent",
    "hot", "num_failed_logins", "logged_in", "num_compromised", "root_shell", "su_attempted", "num_root",
    "num_file_creations", "num_shells", "num_access_files", "num_outbound_cmds", "is_host_login", "is_guest_login",
    "count", "srv_count", "serror_rate", "srv_serror_rate", "rerror_rate", "srv_rerror_rate", "same_srv_rate",
    "diff_srv_rate", "srv_diff_host_rate", "dst_host_count", "dst_host_srv_count", "dst_host_same_srv_rate",
    "dst_host_diff_srv_rate", "dst_host_same_src_port_rate", "dst_host_srv_diff_host_rate", "dst_host_serror_rate",
    "dst_host_srv_serror_rate", "dst_host_rerror_rate", "dst_host_srv_rerror_rate",
]  # fmt: skip

LAYOUT = Layout(
    title="NSL-KDD",
    label_columns=["label", "labels", "attack", "class"],
    classes={
        "Normal": [],
        "DoS": [
            "apache2", "back", "land", "mailbomb", "neptune", "pod", "processtable", "smurf", "teardrop", "udpstorm",
            "worm",
        ],
        "Probe": ["ipsweep", "mscan", "nmap", "portsweep", "saint", "satan"],
        "R2L": [
            "ftp_write", "guess_passwd", "httptunnel", "imap", "multihop", "named", "phf", "sendmail",
            "snmpgetattack", "snmpguess", "spy", "warezclient", "warezmaster", "xlock", "xsnoop",
        ],
        "U2R": ["buffer_overflow", "loadmodule", "perl", "ps", "rootkit", "sqlattack", "xterm"],
    },
    features=FEATURES,
    text=["protocol_type", "service", "flag"],
    no_features=dict.fromkeys(["difficulty", "difficulty_level", "level"], "a score derived from the label"),
    header=[*FEATURES, "label", "difficulty"],
    split=(TRAIN, TEST),
    biased_rule=("dst_host_same_srv_rate", 0.5),
    whole="148,517 rows",
    sample_below=100_000,
    how_to_get=f"Run `exai-bench data fetch nsl-kdd`, or put {TRAIN} and {TEST} in the data folder's nsl-kdd/.",
    downloads=[
        Download(
            TRAIN, f"{MIRROR}/KDDTrain%2B.txt", "1b86d2f957b33082081bba410fe129b475efebcc13c9014c3f447c8271aadf95"
        ),
        Download(TEST, f"{MIRROR}/KDDTest%2B.txt", "fa46b0935342616aa83b7c2578db355b6a7aaabbc492248172c7a1e8b7ab8f84"),
    ],
)  # fmt: skip
