"""The API contract of every public estimator."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks, estimator_html_repr, get_tags

import skcolor as sc
from skcolor.base import Stage
from skcolor.testing import check_stage
from tests.helpers import assert_identical, make_noise_image, transform_sample


def brighter_half(image):
    return image[..., 0] > image[..., 0].mean()


REGION_STAGES = [
    sc.HarrisLaplace(),
    sc.ColorHarrisLaplace(),
    sc.HarrisAffine(),
    sc.DifferenceOfGaussians(),
    sc.DenseSampler(),
    sc.SimilarityMeasureSegmenter(),
    sc.MeanShiftSegmenter(),
    sc.FunctionSegmenter(brighter_half),
]
DESCRIBERS = [
    sc.SIFT(),
    sc.OpponentSIFT(),
    sc.WSIFT(),
    sc.RGSIFT(),
    sc.RGBSIFT(),
    sc.HSVSIFT(),
    sc.HueSIFT(),
    sc.ColorGrid(),
    sc.ColorHistogram(),
    sc.ColorMoments(),
    sc.MomentInvariants(),
    sc.TextureMoments(),
    sc.RegionStructure(),
    sc.SIFT(upright=False),
    sc.SIFT(bin_size=9, blur=0.6),
]
ENCODERS = [
    sc.BagOfWords(8),
    sc.BagOfWords(8, assignment="soft", position=True),
    sc.VLAD(4, pca=5),
    sc.FisherVector(4, pyramid=[(1, 1), (2, 1)]),
    sc.PrototypeDistances(20),
    sc.MeanPooling(),
    sc.SecondOrderPooling(pca=5, pyramid=[(2, 1)]),
]
DESCRIBED = [sc.HarrisLaplace(), sc.SIFT()]
CLUSTERED = [*DESCRIBED, sc.SignatureClusterer(5)]
BRANCHES = [
    ("a", make_pipeline(*DESCRIBED)),
    ("b", make_pipeline(sc.ColorHarrisLaplace(boosting="learn"), sc.ColorMoments())),
]
# Each estimator, with the stages that make its input.
CASES = [
    *(
        ([], stage)
        for stage in [*REGION_STAGES, sc.Shrink(900), sc.ColorHarrisLaplace(boosting="learn")]
    ),
    ([], sc.SelectBands([2, 1, 0])),
    ([], sc.RescaleIntensity()),
    *(([sc.HarrisLaplace()], stage) for stage in DESCRIBERS),
    *(
        (DESCRIBED, stage)
        for stage in [*ENCODERS, sc.SignatureClusterer(), sc.RegionBoostClassifier(5)]
    ),
    (CLUSTERED, sc.EMDDistance()),
    (DESCRIBED, sc.CanonicalizePose()),
    (DESCRIBED, sc.WeightedFeatureUnion([("a", sc.VLAD(3)), ("b", sc.BagOfWords(8))])),
    (CLUSTERED, sc.EMDKernel()),
    (CLUSTERED, sc.EMDNystroem(4)),
    (CLUSTERED, sc.MultiFeatureKernelSum([("a", sc.EMDKernel()), ("b", sc.EMDKernel(gamma=2))])),
    ([], sc.PerImage(make_pipeline(*DESCRIBED, sc.VLAD(3)))),
    ([], sc.DescriptorUnion(BRANCHES)),
]
TABULAR = [
    sc.ExponentialKernel(),
    sc.ExponentialKernel("chi2"),
    sc.EMDKernel("precomputed"),
    sc.OneVsRestSVC(),
    sc.OneVsRestSVC(kernel="linear"),
    sc.OneVsRestRidge(),
    sc.ChannelSelectionSVC(),
]


def get_class_name(estimator):
    return type(estimator).__name__


def compute_output(estimator, X):
    return estimator.decision_function(X) if is_classifier(estimator) else estimator.transform(X)


def test_cases_cover_all_public_estimators():
    public_objects = [getattr(sc, name) for name in sc.__all__]
    public_types = {value for value in public_objects if isinstance(value, type)}
    estimator_types = {cls for cls in public_types if issubclass(cls, BaseEstimator)}
    tested_estimators = [*TABULAR, *(estimator for _, estimator in CASES)]
    # These need a model or its output, so describe/test_pretrained.py runs their contract.
    tested_estimators += [sc.PretrainedDescriptor(), sc.SelectDescriptors("class")]
    assert estimator_types == {type(estimator) for estimator in tested_estimators}


@pytest.mark.parametrize(
    ("upstream_stages", "estimator"),
    CASES,
    ids=[get_class_name(estimator) for _, estimator in CASES],
)
def test_estimator_contract(upstream_stages, estimator, crops, photo):
    sc.set_config(cache_max_bytes=0)  # A cache hit would hide a dependence on the batch.
    images = [
        *crops[0][::8],
        photo,
        np.zeros((20, 20)),
        np.ones((1, 1, 3)),
        make_noise_image(3, 2000),
    ]
    X = list(make_pipeline(*upstream_stages).transform(images)) if upstream_stages else images
    y = [0, 1] * 4
    for check in (
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_estimator_repr,
    ):
        check(get_class_name(estimator), estimator)
    assert get_class_name(estimator) in estimator_html_repr(estimator)

    def assert_outputs_equal(actual, expected):
        if isinstance(estimator, sc.EMDNystroem):  # Its last step is a BLAS product.
            np.testing.assert_allclose(actual, expected, atol=1e-12)
        else:
            assert_identical(actual, expected)

    fitted = clone(estimator).fit(X, y)
    assert repr(fitted) == repr(estimator)
    expected = compute_output(fitted, X)
    assert len(expected) == len(X)
    assert expected.dtype == object or np.isfinite(expected).all()
    if not is_classifier(estimator):
        assert_outputs_equal(clone(estimator).fit_transform(X, y), expected)
    assert_outputs_equal(compute_output(pickle.loads(pickle.dumps(fitted)), X), expected)
    assert_outputs_equal(compute_output(fitted, X[::-1]), expected[::-1])
    assert_outputs_equal(compute_output(fitted, X[4:5]), expected[4:5])
    assert_outputs_equal(compute_output(fitted, pd.Series(X, index=range(10, 18))), expected)
    assert_outputs_equal(compute_output(fitted, pd.DataFrame({"image": pd.Series(X)})), expected)
    if "n_jobs" in estimator.get_params():
        fitted_in_parallel = clone(estimator).set_params(n_jobs=2).fit(X, y)
        assert_outputs_equal(compute_output(fitted_in_parallel, X), expected)
        with pytest.raises(ValueError, match="n_jobs"):
            clone(estimator).set_params(n_jobs="many").fit(X, y)
    if not is_classifier(estimator):
        column_count = expected.reshape(len(X), -1).shape[1]
        assert len(set(fitted.get_feature_names_out())) == column_count


@pytest.mark.parametrize(
    "stage", [stage for _, stage in CASES if isinstance(stage, Stage)], ids=get_class_name
)
def test_check_stage(stage):
    check_stage(stage)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", TABULAR, ids=repr)
def test_scikit_learn_checks(estimator):
    expected_failures = {}
    if is_classifier(estimator):
        expected_failures["check_sample_weight_equivalence_on_dense_data"] = "SVC fails it too"
        if get_tags(estimator).input_tags.pairwise:
            expected_failures["check_decision_proba_consistency"] = "ignores the pairwise tag"
    if isinstance(estimator, sc.ChannelSelectionSVC):
        expected_failures["check_classifiers_train"] = "passes similarities as distances"
        expected_failures["check_fit2d_1feature"] = "passes one class"
    results = estimator_checks.check_estimator(
        estimator, expected_failed_checks=expected_failures, on_fail=None
    )
    assert len(results) > 30
    failures = [result for result in results if result["status"] == "failed"]
    assert {failure["check_name"]: failure["exception"] for failure in failures} == {}


@pytest.mark.parametrize("region_stage", REGION_STAGES, ids=get_class_name)
def test_region_stage_composes_with_all_describers_and_encoders(region_stage, photo):
    regions = region_stage.transform([photo, photo[40:, 50:], np.zeros((9, 9))])
    encoders = [*ENCODERS, make_pipeline(sc.SignatureClusterer(), sc.EMDKernel())]
    for index, describer in enumerate(DESCRIBERS):
        descriptors = describer.transform(regions)
        assert list(map(len, descriptors)) == list(map(len, regions))
        assert descriptors[0].values.any()
        rows = clone(encoders[index % len(encoders)]).fit_transform(descriptors)
        assert np.isfinite(rows).all()
        assert len(np.unique(rows, axis=0)) > 1


@pytest.mark.parametrize("region_stage", REGION_STAGES, ids=get_class_name)
@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from(DESCRIBERS), st.integers(0, 9))
def test_region_stage_accepts_arbitrary_image_shapes(region_stage, height, width, describer, seed):
    regions = transform_sample(region_stage, make_noise_image(height, width, seed))
    if isinstance(regions, sc.Keypoints):
        assert ((regions.xy >= 0) & (regions.xy <= (width - 1, height - 1))).all()
    assert len(transform_sample(describer, regions)) == len(regions)


@pytest.mark.parametrize("describer", DESCRIBERS, ids=get_class_name)
@given(
    st.lists(
        st.tuples(
            st.floats(-60, 90) | st.floats(-1e15, 1e15), st.floats(-60, 90), st.floats(-12, 15)
        ),
        max_size=5,
    ),
    st.sampled_from([None, 0.0, 1.0, 1e6]),
)
def test_describer_accepts_arbitrary_keypoints(describer, keypoint_rows, shear):
    x, y, log10_scale = np.reshape(keypoint_rows, (-1, 3)).T
    shape = None if shear is None else np.tile([[2, shear], [0, 0.5]], (len(x), 1, 1))
    keypoints = sc.Keypoints(
        make_noise_image(31, 40), np.column_stack([x, y]), 10**log10_scale, shape=shape
    )
    assert len(transform_sample(describer, keypoints)) == len(keypoints)


def test_transform_is_thread_safe(photo):
    sc.set_config(cache_max_bytes=0)
    pipeline = make_pipeline(*CLUSTERED)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: transform_sample(pipeline, photo), range(8)))
    assert_identical(results, [transform_sample(pipeline, photo)] * 8)
