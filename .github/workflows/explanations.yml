# Fails when a change, or a new release of a library, moves the explanations away from the accepted baseline.
# To use it in your project, copy this file and change the two `pip install` lines to install it and exai-bench.
name: explanations

on:
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  explanations:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install the pinned packages
        if: github.event_name == 'pull_request'
        run: pip install --constraint constraints.txt .
      - name: Install the latest packages
        if: github.event_name != 'pull_request'
        run: pip install .
      - name: Hold the explanations to the baseline
        run: exai-bench run --dataset synthetic --baseline fixtures/baselines/quick.json --out reports/ci
      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('reports/ci/summary.md') != '' }}
        run: cat reports/ci/summary.md >> "$GITHUB_STEP_SUMMARY"
      - name: Keep the summary and the report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: explanations
          path: |
            reports/ci/summary.md
            reports/ci/report.html
            reports/ci/results.json
