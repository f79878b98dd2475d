"""CICIDS-2017 (Sharafaldin, Lashkari and Ghorbani, ICISSP 2018)."""

from exai_bench.data.known.layout import Download, Layout

FEATURES = [
    "Destination Port", "Protocol", "Flow Duration", "Total Fwd Packets", "Total Backward Packets",
    "Total Length of Fwd Packets", "Total Length of Bwd Packets", "Fwd Packet Length Max", "Fwd Packet Length Min",
    "Fwd Packet Length Mean", "Fwd Packet Length Std", "Bwd Packet Length Max", "Bwd Packet Length Min",
    "Bwd Packet Length Mean", "Bwd Packet Length Std", "Flow Bytes/s", "Flow Packets/s", "Flow IAT Mean",
    "Flow IAT Std", "Flow IAT Max", "Flow IAT Min", "Fwd IAT Total", "Fwd IAT Mean", "Fwd IAT Std", "Fwd IAT Max",
    "Fwd IAT Min", "Bwd IAT Total", "Bwd IAT Mean", "Bwd IAT Std", "Bwd IAT Max", "Bwd IAT Min", "Fwd PSH Flags",
    "Bwd PSH Flags", "Fwd URG Flags", "Bwd URG Flags", "Fwd Header Length", "Bwd Header Length", "Fwd Packets/s",
    "Bwd Packets/s", "Min Packet Length", "Max Packet Length", "Packet Length Mean", "Packet Length Std",
    "Packet Length Variance", "FIN Flag Count", "SYN Flag Count", "RST Flag Count", "PSH Flag Count",
    "ACK Flag Count", "URG Flag Count", "CWE Flag Count", "ECE Flag Count", "Down/Up Ratio", "Average Packet Size",
    "Avg Fwd Segment Size", "Avg Bwd Segment Size", "Fwd Avg Bytes/Bulk", "Fwd Avg Packets/Bulk", "Fwd Avg Bulk Rate",
    "Bwd Avg Bytes/Bulk", "Bwd Avg Packets/Bulk", "Bwd Avg Bulk Rate", "Subflow Fwd Packets", "Subflow Fwd Bytes",
    "Subflow Bwd Packets", "Subflow Bwd Bytes", "Init_Win_bytes_forward", "Init_Win_bytes_backward",
    "act_data_pkt_fwd", "min_seg_size_forward", "Active Mean", "Active Std", "Active Max", "Active Min", "Idle Mean",
    "Idle Std", "Idle Max", "Idle Min",
]  # fmt: skip

LAYOUT = Layout(
    title="CICIDS-2017",
    label_columns=["Label", "Attack Type"],
    classes={
        "Normal": ["BENIGN", "Normal Traffic"],
        "DoS": ["DoS Hulk", "DoS GoldenEye", "DoS slowloris", "DoS Slowhttptest", "DDoS", "DoS/DDoS", "Heartbleed"],
        "PortScan": ["Port Scanning"],
        "Brute Force": ["FTP-Patator", "SSH-Patator"],
        "Web Attack": ["Web Attack Brute Force", "Web Attack XSS", "Web Attack Sql Injection", "Web Attacks"],
        "Bot": ["Bots", "Botnet"],
        "Infiltration": [],
    },
    features=FEATURES,
    no_features={"Fwd Header Length.1": "a copy of Fwd Header Length"},
    biased_rule=("Flow Duration", 10_000.0),
    whole="2,830,743 rows",
    sample_below=2_000_000,
    how_to_get=(
        "Run `exai-bench data fetch cicids-2017`, or get MachineLearningCSV.zip from "
        "https://www.unb.ca/cic/datasets/ids-2017.html and put it in the data folder's cicids-2017/."
    ),
    downloads=[
        Download(
            "MachineLearningCSV.zip",
            "https://huggingface.co/datasets/bencorn/CICIDS2017/resolve/main/csvs/MachineLearningCSV.zip",
            "c3f26274b36c837ccf28ffd2dbf4582941c30b3ee70a635c6e5b2f87c4727928",
        )
    ],
)
