pytest_plugins = ["exai_bench.plugin", "pytester"]
