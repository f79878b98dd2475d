import pytest
from hypothesis import given
from hypothesis import strategies as st

from exai_bench.study.forecast import seconds_left

totals, shares = st.floats(1, 1e5), st.floats(0.01, 0.99)


@given(totals, shares)
def test_a_run_at_the_usual_pace_is_given_the_usual_time(total, done):
    assert seconds_left(done * total, total, (1 - done) * total) == pytest.approx((1 - done) * total)


@given(totals, shares, st.floats(1.1, 100))
def test_a_slow_run_is_given_more_than_the_usual_time_and_less_than_its_pace_alone_says(total, done, slower):
    left = (1 - done) * total

    assert left < seconds_left(slower * done * total, total, left) < slower * left
