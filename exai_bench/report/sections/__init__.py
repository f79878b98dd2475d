"""One file per part of the report: from a view of the results to tables and figures."""
