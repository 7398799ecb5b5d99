import pytest

from benchmarks.coverage import coverage, overall_rates, pairs, singles
from physlm_bench.results.statistics import difference, proportion


def independent(values):
    return [((str(at),), float(value)) for at, value in enumerate(values)]


def test_independent_items_get_wilsons_interval():
    estimate = proportion(independent([1] * 81 + [0] * 182))
    assert (estimate.low, estimate.high) == pytest.approx((0.2553, 0.3662), abs=5e-4)  # Newcombe (1998)


def test_copies_of_one_subjects_answer_add_no_evidence():
    once = independent([1, 0] * 50)
    assert proportion(once * 10).low == pytest.approx(proportion(once).low, abs=2e-3)
    changes = independent([1, 1, 0, -1] * 25)
    assert difference(changes * 10).low == pytest.approx(difference(changes).low, abs=5e-3)


def test_a_large_paired_difference_has_the_textbook_interval():
    estimate = difference(independent([1] * 3000 + [-1] * 1000 + [0] * 6000))
    margin = 1.96 * ((0.4 - 0.2**2) / 10_000) ** 0.5
    assert (estimate.low, estimate.high) == pytest.approx((0.2 - margin, 0.2 + margin), abs=2e-4)


@pytest.mark.parametrize("change", [-1, 0, 1])
def test_no_interval_has_width_zero(change):
    estimate = difference(independent([change] * 50))
    assert -1 <= estimate.low <= change <= estimate.high <= 1
    assert estimate.high - estimate.low > 0.05


@pytest.mark.parametrize(
    ("design", "truth", "other"),
    [(singles(60, 4), 0.5, None), (pairs(50, 2), 0.8, None), (singles(60, 4), 0.8, 0.5)],
)
def test_intervals_cover_clustered_data(design, truth, other):
    assert 0.93 <= coverage(design, truth, other, likeness=0.6, runs=1000) <= 0.97


@pytest.mark.parametrize(("truth", "other"), [(0.003, None), (0.98, None), (0.01, 0.005)])
def test_intervals_cover_no_less_at_the_edges(truth, other):
    assert coverage(singles(60, 4), truth, other, likeness=0.6, runs=600) >= 0.93


def test_luck_on_many_tasks_earns_a_guesser_no_score_and_no_lead_over_silence():
    covered, apart = overall_rates([0.5] * 12, [0.0] * 12, runs=150, subjects=20)
    assert covered >= 0.93
    assert apart <= 0.07
