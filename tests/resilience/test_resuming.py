"""Runs that are killed, interrupted, or out of disk, and the same command after that."""

import json
import os
import random
import signal
import time

import psutil
import pytest

WAYS = [
    (os.kill, signal.SIGKILL),
    (os.killpg, signal.SIGTERM),
    (os.killpg, signal.SIGINT),
    (os.killpg, signal.SIGKILL),
] if os.name == "posix" else []  # fmt: skip
ONE_UNIT = ["--exai-explainer=random", "--exai-metric=sparsity,stability"]
LONG = ["--exai-model=svm,rf", "--exai-explainer=shap,lime", "--exai-metric="]


def kill_and_resume(bench, arguments, kills, entries):
    """Each kill comes a moment after the cache has grown by a random amount, so in the middle of work."""
    rng, kept = random.Random(kills), set()
    for left in range(kills, 0, -1):
        send, signum = WAYS[left % len(WAYS)]
        run = bench.start(*arguments, fault="slow-disk")
        goal = max(2, len(kept) + rng.randint(1, max(1, (entries - len(kept)) // (left + 1))))
        run.wait_until(lambda goal=goal: len(bench.entries()) >= goal)
        time.sleep(rng.uniform(0, 0.1))
        workers = psutil.Process(run.process.pid).children()
        send(run.process.pid, signum)

        assert run.finish().status == (-signum if signum == signal.SIGKILL else 2), run.output
        assert (run.out / "report.html").exists() or signum == signal.SIGKILL
        assert not run.results["complete"]
        assert not (bench.folder / "accepted.json").exists()
        assert all(map(ends_soon, workers))
        before, kept = kept, bench.entries()
        assert before < kept, "finished work is kept, and not done again"
        assert len(kept) < entries, "there was work left"
        print(f"{send.__name__} {signum.name} at {len(kept)} of {entries} entries")

    run = bench.run(*arguments)
    assert (run.status, run.results["complete"]) == (0, True), run.output
    assert kept < bench.entries()
    return run


def ends_soon(process):
    deadline = time.monotonic() + 20
    try:
        while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
            time.sleep(0.05)
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def accepting(bench):
    return [f"--exai-baseline={bench.folder / 'accepted.json'}", "--exai-accept"]


def test_a_killed_run_resumes_to_the_scores_of_an_undisturbed_one(bench, undisturbed):
    resumed = kill_and_resume(bench, ["-n2", *accepting(bench)], 3, undisturbed.entries)

    assert resumed.scores == undisturbed.scores


@pytest.mark.skipif("EXAI_KILLS" not in os.environ, reason="takes minutes; set EXAI_KILLS=20")
def test_so_does_a_study_of_all_metrics_after_many_kills(bench, make_bench):
    other = make_bench("undisturbed")
    undisturbed = other.run(*LONG, *accepting(other))
    arguments = [*LONG, "-n2", *accepting(bench)]

    resumed = kill_and_resume(bench, arguments, int(os.environ["EXAI_KILLS"]), len(other.entries()))

    assert resumed.scores == undisturbed.scores


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_sigterm_acts_as_ctrl_c(warm, undisturbed, workers):
    run = warm.start(workers, "-v", undisturbed.baseline, *ONE_UNIT, fault="held:stability")
    run.wait_until(lambda: "XFAIL" in run.log.read_text())
    run.process.terminate()
    os.killpg(run.process.pid, signal.SIGTERM)  # `timeout` sends both

    assert (run.finish().status, run.results["complete"]) == (2, False), run.output
    assert run.verdicts == {("sparsity", "random"): "known"}
    assert (run.out / "report.html").exists()


def test_an_orphaned_worker_lets_go_of_its_entry(bench, undisturbed):
    killed = bench.start("-n1", *ONE_UNIT, fault="stuck")
    killed.wait_until((bench.folder / "stuck").exists)
    killed.process.kill()

    resumed = bench.start(undisturbed.baseline, *ONE_UNIT)

    assert resumed.process.wait(timeout=60) == 0


def test_two_runs_share_a_cache(bench, undisturbed):
    runs = [bench.start(undisturbed.baseline, out=name) for name in ("one", "two")]

    assert [(run.finish().status, run.scores) for run in runs] == [(0, undisturbed.scores)] * 2
    assert len(bench.entries()) == undisturbed.entries


@pytest.mark.parametrize(
    ("files", "more"),
    [("*.exai", ONE_UNIT), ("*.exai", ["-n2", "--exai-metric=sparsity,stability"]), ("results.json", ONE_UNIT)],
)
def test_a_full_disk_stops_the_run_without_a_verdict(bench, undisturbed, files, more):
    full = bench.run(*more, *accepting(bench), fault=f"full-disk:{files}")

    assert full.status == 2, full.output
    assert "Can't write to" in full.output
    assert "No space left on device." in full.output
    assert (full.results["complete"], full.verdicts) == (False, {})
    assert not (bench.folder / "accepted.json").exists()
    assert not list(bench.folder.rglob("*.partial"))

    kept = bench.entries()
    resumed = bench.run(undisturbed.baseline, *ONE_UNIT)
    assert (resumed.status, len(resumed.verdicts)) == (0, 2), resumed.output
    assert set() < kept <= bench.entries()


def test_ctrl_c_in_a_timing_keeps_the_workers_results(warm):
    timed = ["--exai-explainer=lime", "--exai-metric=sparsity,efficiency", "--benchmark-autosave"]
    run = warm.run("-n1", *timed, *accepting(warm), fault="interrupt-timing")

    assert run.status == 2, run.output
    assert (run.results["complete"], run.verdicts) == (False, {("sparsity", "lime"): "passed"})
    assert "1 of 2 cells are left" in run.output
    assert "Nothing was accepted" in run.output
    assert json.loads((run.out / "benchmark.json").read_text())["benchmarks"] == []
