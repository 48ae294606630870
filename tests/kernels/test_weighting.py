"""Learned weights, in MultiFeatureKernelSum and WeightedFeatureUnion."""

import numpy as np
import pytest
from scipy.optimize import check_grad
from sklearn import config_context
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import skcolor as sc
from skcolor.base import Encoder
from skcolor.kernels import _weighting

COLUMNS = {"first": slice(0, 4), "second": slice(4, None)}
every_combination = pytest.mark.parametrize("combine", ["distances", "kernels"])


class ColumnEncoder(Encoder):
    def __init__(self, name="first"):
        self.name = name

    def encode_descriptors(self, descriptors):
        return descriptors.values[0, COLUMNS[self.name]]


def as_samples(rows):
    return [sc.Descriptors(row[None]) for row in rows]


def make_rows(count, seed=0):
    """Return rows whose first four columns predict the class, and whose others are noise."""
    y = np.arange(count) % 3
    return np.random.default_rng(seed).normal(size=(count, 8)) + 3 * np.eye(8)[y], y


def make_sum(weights="cv", combine="distances", noise_gamma=1.0):
    branches = [
        (name, make_pipeline(ColumnEncoder(name), sc.ExponentialKernel(gamma=gamma)))
        for name, gamma in zip(COLUMNS, (1.0, noise_gamma))
    ]
    return sc.MultiFeatureKernelSum(branches, weights, combine)


def make_union():
    return sc.WeightedFeatureUnion([(name, ColumnEncoder(name)) for name in COLUMNS])


@pytest.mark.parametrize("group_count", [30, 7])
def test_held_out_loss_matches_refitting(group_count):
    rows, y = make_rows(30)
    groups = np.arange(30) % group_count
    problem = _weighting.make_weighting_problem(rows, y, groups)
    predictions = cross_val_predict(
        Ridge(0.7), rows, problem.targets, groups=groups, cv=LeaveOneGroupOut()
    )
    expected = (problem.loss_weights * (problem.targets - predictions) ** 2).sum()
    loss, _ = _weighting.compute_held_out_loss(rows @ rows.T, 0.7, problem)
    assert loss == pytest.approx(expected)


@pytest.mark.parametrize("is_product", [False, True])
def test_objective_gradient_matches_finite_differences(is_product, monkeypatch):
    rows, y = make_rows(30)
    kernels = np.array([sc.ExponentialKernel().fit_transform(part) for part in np.hsplit(rows, 4)])
    objectives, minimize = [], _weighting.minimize

    def record_objective(objective, *arguments, **options):
        objectives.append(objective)
        return minimize(objective, *arguments, **options)

    monkeypatch.setattr(_weighting, "minimize", record_objective)
    problem = _weighting.make_weighting_problem(rows, y, np.arange(30) % 20)
    _weighting.learn_kernel_weights(kernels, problem, is_product)
    objective = objectives[0]
    logits = np.array([0.3, -0.5, 0.1, 0.6])
    error = check_grad(lambda x: objective(x)[0], lambda x: objective(x)[1], logits, epsilon=1e-6)
    assert error < 1e-3


def test_indefinite_and_constant_kernels():
    rows, y = make_rows(60)
    kernel = sc.ExponentialKernel().fit_transform(rows[:, :4])
    noise = np.random.default_rng(0).random((60, 60))
    indefinite_kernel = np.maximum(noise * noise.T, np.eye(60))
    assert np.linalg.eigvalsh(indefinite_kernel)[0] < -1
    problem = _weighting.make_weighting_problem(rows, y, None)
    kernels = np.array([kernel, indefinite_kernel, np.ones((60, 60))])
    weights = _weighting.learn_kernel_weights(kernels, problem)
    assert weights[0] > 0.7
    assert weights[2] == 0
    assert _weighting.learn_kernel_weights(kernels[[2, 2]], problem).tolist() == [0.5, 0.5]


def test_learned_weights_suppress_a_noise_channel():
    (train, y_train), (test, y_test) = make_rows(90), make_rows(300, seed=1)
    equal_score, learned_score = (
        make_pipeline(make_sum(weights, noise_gamma=100), sc.OneVsRestSVC())
        .fit(as_samples(train), y_train)
        .score(as_samples(test), y_test)
        for weights in (None, "cv")
    )
    assert equal_score < 0.7
    assert learned_score > 0.9


@every_combination
def test_learned_sum_equals_sum_with_those_weights(combine):
    rows, y = make_rows(12)
    samples, learned = as_samples(rows), make_sum(combine=combine)
    kernel = learned.fit_transform(samples, y)
    expected = make_sum(learned.branch_weights_, combine).fit_transform(samples)
    np.testing.assert_allclose(kernel, expected)
    np.testing.assert_allclose(learned.transform(samples), expected)
    assert not hasattr(learned.set_params(weights=None).fit(samples), "branch_weights_")


@pytest.mark.parametrize("make_combiner", [make_sum, make_union])
def test_dropped_branch_is_not_computed(make_combiner):
    rows, y = make_rows(300)
    rows[:, 4:] = 1
    combiner = make_combiner().fit(as_samples(rows), y)
    assert combiner.branch_weights_ == {"first": 1, "second": 0}
    # The second branch would raise an error, or change the length of a row.
    outputs = [combiner.transform(as_samples(rows[:3, :width])) for width in (4, 8)]
    np.testing.assert_array_equal(*outputs)


def make_nested_sum():
    inner_sum = make_pipeline(FunctionTransformer(), make_sum())
    return sc.MultiFeatureKernelSum([("inner", inner_sum)])


@pytest.mark.parametrize("make_combiner", [make_sum, make_nested_sum, make_union])
def test_routed_groups_reject_a_channel_that_identifies_the_group(make_combiner):
    generator, groups = np.random.default_rng(0), np.arange(240) % 40
    y = groups % 2
    rows = generator.normal(size=(240, 64))
    rows[:, 0] += 2 * y
    rows[:, 4:] = generator.normal(size=(40, 60))[groups]
    second_weights = []
    for fit_params in ({}, {"groups": groups}):
        with config_context(enable_metadata_routing=True):
            model = make_pipeline(make_combiner(), "passthrough")
            combiner = model.fit(as_samples(rows), y, **fit_params)[0]
        if make_combiner is make_nested_sum:
            combiner = combiner.branches_[0][1][-1]
        second_weights.append(combiner.branch_weights_["second"])
    assert second_weights[1] < 0.5 < second_weights[0]


def test_ignored_labels_have_no_loss_weight():
    rows, y = make_rows(90)
    labels = np.eye(3, dtype=int)[y]
    labels[::4, 0] = -1
    for target in (labels, labels[:, :1]):
        problem = _weighting.make_weighting_problem(rows, target, None)
        np.testing.assert_array_equal(problem.loss_weights == 0, target == -1)
        assert make_sum().fit(as_samples(rows), target).branch_weights_["first"] > 0.7


def test_subsample_keeps_rare_classes(monkeypatch):
    monkeypatch.setattr(_weighting, "_MAX_SAMPLES", 40)
    y = np.repeat([0, 1, 2], [500, 300, 5])
    counts = np.bincount(y[_weighting.make_weighting_problem(y, y, None).indices])
    assert counts.sum() == 40
    assert counts[2] == 5
    assert counts[:2].min() >= 16


@pytest.mark.parametrize("make_combiner", [make_sum, make_union])
def test_invalid_target_is_rejected(make_combiner):
    rows, y = make_rows(6)
    for arguments, message in [
        ((None,), "requires y"),
        ((y[:5],), "inconsistent"),
        ((y, [0, 1]), "inconsistent"),
        ((rows[:, 0],), "continuous"),
    ]:
        with pytest.raises(ValueError, match=message):
            make_combiner().fit(as_samples(rows), *arguments)


@pytest.mark.parametrize("max_samples", [1500, 9])
def test_union_scales_each_branch_to_its_weight(max_samples, monkeypatch):
    monkeypatch.setattr(_weighting, "_MAX_SAMPLES", max_samples)
    rows, y = make_rows(12)
    rows[:, 4:] *= 100
    union = make_union()
    output = union.fit_transform(as_samples(rows), y)
    np.testing.assert_array_equal(output, union.transform(as_samples(rows)))
    indices = _weighting.make_weighting_problem(rows, y, None).indices
    expected = [
        rows[:, COLUMNS[name]] * np.sqrt(weight / rows[indices, COLUMNS[name]].var(axis=0).sum())
        for name, weight in union.branch_weights_.items()
        if weight
    ]
    np.testing.assert_allclose(output, np.hstack(expected), rtol=1e-4)


def test_union_shares_equal_leading_stages(crops, call_counts):
    branches = [
        (f"words{count}", make_pipeline(sc.DenseSampler(), sc.ColorGrid(), sc.VLAD(count)))
        for count in (2, 3)
    ]
    union = sc.WeightedFeatureUnion(branches).fit(crops[0][:15], crops[1][:15])
    assert len(union.branches_) == 2
    sc.set_config(cache_max_bytes=0)
    call_counts.clear()
    union.transform(crops[0][15:])
    assert call_counts["descriptions"] == 15


def test_union_error_names_the_index_in_the_training_set():
    rows, y = make_rows(30)
    branches = [("words", sc.VLAD(1, position=True))]
    regions = sc.Keypoints(np.eye(4), [[1, 1]], 1.0)
    samples = [sc.Descriptors(row[None], regions) for row in rows]
    samples[25] = sc.Descriptors(rows[:1])
    with pytest.raises(ValueError, match="regions=None") as error:
        sc.WeightedFeatureUnion(branches, max_fit_samples=10).fit(samples, y)
    assert "Raised while processing sample 25." in error.value.__notes__


@pytest.mark.parametrize(
    ("branch", "error_type", "message"),
    [(StandardScaler(), TypeError, "PerImage"), (sc.SignatureClusterer(1), ValueError, "one row")],
)
def test_union_rejects_invalid_branches(branch, error_type, message):
    rows, y = make_rows(6)
    with pytest.raises(error_type, match=message):
        sc.WeightedFeatureUnion([("invalid", branch)]).fit(as_samples(rows), y)
