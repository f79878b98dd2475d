"""The published data sets that are read as they come. A new one is a file here and a line below."""

from exai_bench.data.known import cicids, nsl_kdd, simargl
from exai_bench.data.known.layout import Layout

KNOWN: dict[str, Layout] = {
    "nsl-kdd": nsl_kdd.LAYOUT,
    "cicids-2017": cicids.LAYOUT,
    "simargl": simargl.LAYOUT,
}
