import numpy as np
import pytest

from seawall.learn.optimize import OPTIMIZERS, decode_masks, minimize

# Several rules drift towards the origin, so no test function has its minimum there.
CENTRE = np.linspace(0.2, 0.8, 10)
PLANTED = np.arange(20) % 3 == 0
SPHERE_BOUNDS = {
    **dict.fromkeys(["goa", "pso", "gwo", "kh", "rime", "bat", "ffa", "mvo", "mfo"], 0.02),
    **dict.fromkeys(["csa", "gscso", "poa", "mpoa", "ga"], 0.15),
    **dict.fromkeys(["rso", "obl-rso", "woa", "tso", "ao", "random"], 0.5),
}

pytestmark = pytest.mark.filterwarnings("error")
every_optimizer = pytest.mark.parametrize("optimizer", OPTIMIZERS)


def sphere(x):
    return np.square(x - CENTRE).sum(axis=-1)


def ten_runs(f, dimensions, optimizer):
    return [minimize(f, dimensions, optimizer=optimizer, random_state=s, vectorized=True) for s in range(10)]


@every_optimizer
@pytest.mark.parametrize(("population", "evaluations"), [(20, 333), (20, 7), (20, 21), (2, 30), (5, 1)])
def test_result_accounts_for_every_call(optimizer, population, evaluations):
    seen = []

    def f(point):
        seen.append(point.copy())
        point[:] = 9  # a careless function must not reach the swarm's own points
        return sphere(seen[-1])

    found = minimize(
        f, 10, optimizer=optimizer, population=population, evaluations=evaluations, random_state=1
    )
    assert len(seen) == evaluations
    assert 0 <= np.min(seen) <= np.max(seen) <= 1
    assert found.curve.tolist() == np.minimum.accumulate(sphere(np.array(seen))).tolist()
    assert found.value == sphere(found.point) == found.curve[-1]


@every_optimizer
def test_seed_alone_decides_the_result(optimizer):
    one, batched, other = (
        minimize(sphere, 10, optimizer=optimizer, evaluations=200, random_state=seed, vectorized=vectorized)
        for seed, vectorized in [(3, False), (3, True), (4, False)]
    )
    assert one.point.tolist() == batched.point.tolist() != other.point.tolist()
    assert one.curve.tolist() == batched.curve.tolist()


@every_optimizer
def test_sphere_is_minimised_and_the_start_improved(optimizer):
    runs = ten_runs(sphere, 10, optimizer)
    assert np.median([run.value for run in runs]) < SPHERE_BOUNDS[optimizer]
    assert np.median([run.value / run.curve[19] for run in runs]) < 0.8


def test_random_search_misses_the_bound_of_the_better_rules():
    assert np.median([run.value for run in ten_runs(sphere, 10, "random")]) > 0.15


@pytest.mark.parametrize("optimizer", ["gwo", "kh", "rime", "mfo"])
def test_planted_mask_is_found(optimizer):
    runs = ten_runs(lambda points: (decode_masks(points) != PLANTED).sum(axis=1), 20, optimizer)
    assert np.median([run.value for run in runs]) <= 1


@every_optimizer
@pytest.mark.parametrize(
    "f",
    [
        pytest.param(lambda x: 0.0, id="flat"),
        pytest.param(lambda x: sphere(x) - 0.9, id="either sign"),
        pytest.param(lambda x: sphere(x) * 1e200, id="huge"),
        pytest.param(lambda x: sphere(x) if x[0] < 0.5 else np.nan, id="failing"),
        pytest.param(lambda x: sphere(x) if x[0] < 0.5 else -np.inf, id="infinite"),
    ],
)
def test_awkward_values_keep_the_swarm_in_the_box(optimizer, f):
    def checked(point):
        assert 0 <= point.min() <= point.max() <= 1
        return f(point)

    found = minimize(checked, 10, optimizer=optimizer, evaluations=150, random_state=0)
    assert np.isfinite(found.value)
    assert found.value == f(found.point)


@every_optimizer
def test_one_dimension(optimizer):
    found = minimize(lambda x: abs(x[0] - 0.7), 1, optimizer=optimizer, evaluations=300, random_state=0)
    assert found.point == pytest.approx([0.7], abs=0.02)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"optimizer": "wolf"}, "no optimizer 'wolf'; choose from .*gwo"),
        ({"dimensions": 0}, "dimensions must be"),
        ({"population": 1}, "population must be"),
        ({"evaluations": 10.5}, "evaluations must be"),
        ({"f": lambda x: x}, "one number a point"),
        ({"f": lambda x: np.nan}, "no finite value"),
    ],
)
def test_wrong_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        minimize(**{"f": sphere, "dimensions": 10, "optimizer": "gwo", **change})
