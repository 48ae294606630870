"""PretrainedDescriptor and its preset, on tiny randomly initialized models, without downloads."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
from PIL import Image
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import skcolor as sc
from skcolor import io, plot
from skcolor.describe import _checkpoint, _network
from skcolor.presets import make_pretrained_classifier
from skcolor.testing import check_stage
from tests import test_contract
from tests.helpers import assert_identical, make_noise_image, transform_sample

MODEL_TYPES = ["dinov2", "registers", "vit", "clip", "swin", "resnet"]
TRANSFORMER_SIZES = {"num_hidden_layers": 6, "num_attention_heads": 2, "patch_size": 8}


def save_tiny_model(directory, model_type="dinov2", seed=0, hidden_size=16, **save_options):
    """Save a model with a 4 × 4 grid. The three image processors resize by different rules."""
    torch, library = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(seed)
    sizes = {**TRANSFORMER_SIZES, "hidden_size": hidden_size, "image_size": 32}
    processor = library.BitImageProcessorPil(
        size={"shortest_edge": 40}, crop_size={"height": 32, "width": 32}
    )
    match model_type:
        case "dinov2":
            model = library.Dinov2Model(library.Dinov2Config(**sizes))
        case "registers":
            model = library.Dinov2WithRegistersModel(library.Dinov2WithRegistersConfig(**sizes))
        case "vit":
            config = library.ViTConfig(**sizes, intermediate_size=8)
            model = library.ViTForImageClassification(config)
            processor = library.ViTImageProcessorPil(size={"height": 32, "width": 32})
        case "masked":
            model = library.ViTMAEModel(library.ViTMAEConfig(**sizes, intermediate_size=8))
        case "clip":
            text_sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
            config = library.CLIPConfig(vision_config=sizes, text_config=text_sizes)
            model = library.CLIPModel(config)
        case "swin":
            config = library.SwinConfig(
                image_size=32, embed_dim=8, depths=[1, 1], num_heads=[1, 1], window_size=2
            )
            model = library.SwinModel(config)
        case "resnet":
            config = library.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
            model = library.ResNetModel(config)
            processor = library.ConvNextImageProcessorPil(size={"shortest_edge": 32}, crop_pct=0.8)
    model.save_pretrained(directory, **save_options)
    processor.save_pretrained(directory)
    return directory


@pytest.fixture(scope="module")
def model_directories(tmp_path_factory):
    return {name: save_tiny_model(tmp_path_factory.mktemp(name), name) for name in MODEL_TYPES}


@pytest.fixture
def model_directory(model_directories, tmp_path):
    """A copy of the tiny DINOv2 model, which a test may modify."""
    return shutil.copytree(model_directories["dinov2"], tmp_path / "model")


@pytest.fixture
def forward_passes(monkeypatch):
    """A list that gains one element for each forward pass."""
    calls, compute_layers = [], _network.Network.compute_layers

    def record_call(*arguments):
        calls.append(None)
        return compute_layers(*arguments)

    monkeypatch.setattr(_network.Network, "compute_layers", record_call)
    return calls


def normalize_rows(values):
    return values / np.linalg.norm(values, axis=-1, keepdims=True)


def run_reference_model(directory, image):
    """Return the model's output, as the documentation of transformers computes it."""
    import torch
    from transformers import AutoImageProcessor, AutoModel

    model = AutoModel.from_pretrained(directory)
    processor = AutoImageProcessor.from_pretrained(directory, backend="pil")
    inputs = processor(Image.fromarray(image), return_tensors="pt")
    with torch.no_grad():
        return getattr(model, "vision_model", model)(**inputs, output_hidden_states=True)


def update_json(path, **settings):
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_patches_match_transformers(model_directories, model_type, photo):
    directory = model_directories[model_type]
    state = run_reference_model(directory, photo).last_hidden_state[0].numpy()
    tokens = state.reshape(16, 16).T if model_type == "resnet" else state[-16:]
    descriptors = transform_sample(sc.PretrainedDescriptor(directory), photo)
    np.testing.assert_allclose(descriptors.values, normalize_rows(tokens), atol=1e-5)

    sets = transform_sample(sc.PretrainedDescriptor(directory, output="all"), photo).sets
    assert_identical(sets["patches"], descriptors)
    class_token = tokens.mean(axis=0) if model_type in ("resnet", "swin") else state[0]
    np.testing.assert_allclose(sets["class"].values[0], normalize_rows(class_token), atol=1e-5)
    np.testing.assert_allclose(sets["maximum"].values[0], normalize_rows(tokens.max(0)), atol=1e-5)
    np.testing.assert_allclose(sets["minimum"].values[0], normalize_rows(tokens.min(0)), atol=1e-5)
    blocks = tokens.reshape(2, 2, 2, 2, 16).mean(axis=(1, 3)).reshape(4, 16)
    np.testing.assert_allclose(sets["blocks"].values, normalize_rows(blocks), atol=1e-5)
    block_xy = descriptors.regions.xy.reshape(2, 2, 2, 2, 2).mean(axis=(1, 3)).reshape(4, 2)
    np.testing.assert_allclose(sets["blocks"].regions.xy, block_xy, atol=1e-3)


def test_pooled_output_omits_patches(model_directory, photo):
    stages = (sc.PretrainedDescriptor(model_directory, output=name) for name in ("all", "pooled"))
    all_sets, pooled_sets = (transform_sample(stage, photo).sets for stage in stages)
    assert set(all_sets) - set(pooled_sets) == {"patches"}
    for name, descriptors in pooled_sets.items():
        assert_identical(descriptors, all_sets[name])


def test_image_size_matches_transformers_without_cropping(model_directory):
    image = make_noise_image(24, 96)
    descriptors = transform_sample(sc.PretrainedDescriptor(model_directory, image_size=48), image)
    update_json(model_directory / "preprocessor_config.json", do_resize=False, do_center_crop=False)
    tokens = run_reference_model(model_directory, image).last_hidden_state[0, 1:].numpy()
    np.testing.assert_allclose(descriptors.values, normalize_rows(tokens), atol=1e-5)


@pytest.mark.parametrize("model_type", MODEL_TYPES)
@pytest.mark.parametrize(
    "size, grid_size", [((50, 50), (8, 8)), ((30, 120), (4, 16)), ((4000, 3), (16, 4))]
)
def test_image_size_covers_whole_image(model_directories, model_type, size, grid_size):
    stage = sc.PretrainedDescriptor(model_directories[model_type], image_size=64)
    regions = transform_sample(stage, make_noise_image(*size[::-1])).regions
    cell_indices = np.array([index[::-1] for index in np.ndindex(grid_size[::-1])])
    expected_xy = (cell_indices + 0.5) * size / grid_size - 0.5
    np.testing.assert_allclose(regions.xy, expected_xy, atol=1e-3)


def test_hidden_sets_match_transformers(model_directory, photo):
    states = np.concatenate(run_reference_model(model_directory, photo).hidden_states)[[4, 5]]
    sets = transform_sample(sc.PretrainedDescriptor(model_directory, output="all"), photo).sets
    for name, vectors in ("hidden_class", states[:, 0]), ("hidden_mean", states[:, 1:].mean(1)):
        expected = normalize_rows(vectors).reshape(1, -1) / np.sqrt(2)
        np.testing.assert_allclose(sets[name].values, expected, atol=1e-5)


def test_blocks_of_odd_grid(model_directory, photo):
    update_json(model_directory / "preprocessor_config.json", crop_size={"height": 24, "width": 40})
    sets = transform_sample(sc.PretrainedDescriptor(model_directory, output="all"), photo).sets
    assert (len(sets["patches"]), len(sets["blocks"])) == (3 * 5, 2 * 3)
    np.testing.assert_allclose(sets["blocks"].values[-1], sets["patches"].values[-1], atol=1e-6)
    np.testing.assert_allclose(sets["blocks"].regions.xy[-1], sets["patches"].regions.xy[-1])


@pytest.mark.parametrize("model_type", ["dinov2", "vit", "resnet"])
@pytest.mark.parametrize("size", [(160, 80), (120, 300), (20, 30), (4000, 40)])
def test_positions_are_in_image_coordinates(model_directories, model_type, size):
    size = np.array(size)
    # The ViT's processor warps the whole image. The others keep 32 / 40 of the shorter side.
    crop_size = size if model_type == "vit" else np.full(2, 0.8 * size.min())
    cell_indices = np.array([(column, row) for row in range(4) for column in range(4)])
    expected_xy = (size - crop_size) / 2 + (cell_indices + 0.5) * crop_size / 4 - 0.5
    stage = sc.PretrainedDescriptor(model_directories[model_type])
    regions = transform_sample(stage, make_noise_image(*size[::-1])).regions
    tolerance = 0.003 * crop_size + 0.1
    assert (np.abs(regions.xy - expected_xy) < tolerance).all()
    assert (np.abs(regions.ellipses() - np.diag(crop_size / 8)) < tolerance).all()


def test_local_change_affects_descriptor_at_its_position(model_directory):
    stage, image = sc.PretrainedDescriptor(model_directory), np.zeros((200, 333, 3), np.uint8)
    original = transform_sample(stage, image)
    for index in 1, 7, 12:
        x, y = original.regions.xy[index].astype(int)
        changed_image = image.copy()
        changed_image[y - 8 : y + 8, x - 8 : x + 8] = 255
        differences = transform_sample(stage, changed_image).values - original.values
        assert np.linalg.norm(differences, axis=1).argmax() == index


def test_mask_restricts_cells_and_keeps_global_sets(model_directory):
    mask = np.tile(np.arange(80) < 30, (80, 1))  # It excludes the center of the image.
    images = [make_noise_image(80, 80), make_noise_image(80, 80, seed=1)]
    images[1][mask] = images[0][mask]
    stage = sc.PretrainedDescriptor(model_directory, output="all")
    samples = stage.transform([sc.MaskedImage(image, mask) for image in images])
    for name, row_count in {"patches": 4, "blocks": 2, "class": 1, "maximum": 1}.items():
        first, second = sc.SelectDescriptors(name).transform(samples)
        assert len(first) == len(samples[0].sets[name]) == row_count
        np.testing.assert_array_equal(first.values, second.values)


def test_positions_follow_shrink(model_directory):
    pipeline = make_pipeline(sc.Shrink(3200), sc.PretrainedDescriptor(model_directory))
    regions = transform_sample(pipeline, make_noise_image(160, 320)).regions
    assert sc.read_image(regions.image).shape == (40, 80, 3)
    np.testing.assert_allclose(regions.xy.mean(axis=0), [39.5, 19.5], atol=0.1)


@pytest.mark.parametrize("output", ["patches", "all"])
@pytest.mark.parametrize("model_type", ["dinov2", "resnet"])
def test_stage_contract(model_directories, model_type, output, crops, photo):
    stage = sc.PretrainedDescriptor(model_directories[model_type], output=output)
    check_stage(stage)
    test_contract.test_estimator_contract([], stage, crops, photo)


def test_forward_pass_uses_one_thread_and_restores_count(model_directory, crops):
    import torch

    original_count, observed_counts = torch.get_num_threads(), set()
    hook = torch.nn.modules.module.register_module_forward_pre_hook(
        lambda *arguments: observed_counts.add(torch.get_num_threads())
    )
    try:
        torch.set_num_threads(3)
        sc.PretrainedDescriptor(model_directory, n_jobs=2).transform(crops[0][:8])
        sc.PretrainedDescriptor(model_directory).transform(crops[0][8:10])
        assert (observed_counts, torch.get_num_threads()) == ({1}, 3)
    finally:
        hook.remove()
        torch.set_num_threads(original_count)


def test_worker_processes_give_identical_results(model_directory, crops):
    sc.set_config(cache_max_bytes=0)
    stage = sc.PretrainedDescriptor(model_directory)
    expected = stage.transform(crops[0][:4])
    with joblib.parallel_config("loky", n_jobs=2):
        assert_identical(stage.transform(crops[0][:4]), expected)


def test_descriptors_compose_with_encoders_boosting_and_plots(model_directory, crops):
    images, labels = crops
    descriptors = sc.PretrainedDescriptor(model_directory).transform(images)
    for encoder in test_contract.ENCODERS:
        rows = clone(encoder).fit_transform(descriptors)
        classifier = sc.OneVsRestSVC(kernel="linear").fit(rows[:15], labels[:15])
        assert classifier.score(rows[15:], labels[15:]) > 0.6
    boost = sc.RegionBoostClassifier(5).fit(descriptors[:15], labels[:15])
    assert boost.score(descriptors[15:], labels[15:]) > 0.9
    assert plot.plot_keypoints(descriptors[0].regions).collections


@pytest.mark.parametrize("is_nested", [False, True])
def test_cache_key_depends_on_weights(model_directory, photo, forward_passes, is_nested):
    stage = sc.PretrainedDescriptor(str(model_directory))
    if is_nested:
        stage = sc.DescriptorUnion([("tokens", stage)])
    stage = make_pipeline(stage, sc.SelectDescriptors("tokens") if is_nested else "passthrough")
    original_values = stage.fit_transform([photo])[0].values
    clone(stage).fit_transform([photo])
    assert len(forward_passes) == 1
    save_tiny_model(model_directory, seed=1)
    assert not np.allclose(stage.fit_transform([photo])[0].values, original_values, atol=0.1)


def test_cache_key_depends_on_preprocessing(model_directory, photo):
    stage = sc.PretrainedDescriptor(model_directory)
    original_values = transform_sample(stage, photo).values
    update_json(model_directory / "preprocessor_config.json", do_normalize=False)
    assert not np.allclose(transform_sample(stage, photo).values, original_values)


def test_deferred_descriptors_detect_changed_weights(model_directory, crops, defer_all):
    descriptors = sc.PretrainedDescriptor(model_directory).transform(crops[0][:3])
    save_tiny_model(model_directory, seed=1)
    with pytest.raises(ValueError, match="other weights"):
        len(descriptors[2].values)


def test_deferred_descriptors_survive_chdir(model_directory, crops, defer_all, monkeypatch):
    monkeypatch.chdir(model_directory.parent)
    descriptors = sc.PretrainedDescriptor("model").transform(crops[0][:3])
    monkeypatch.chdir(model_directory)
    assert descriptors[2].values.shape == (16, 16)


def test_cache_directory_holds_tokens(model_directory, photo, forward_passes, tmp_path):
    stage = sc.PretrainedDescriptor(model_directory, memory=tmp_path / "cache")
    sc.set_config(cache_max_bytes=0)
    expected = transform_sample(stage, photo)
    assert_identical(transform_sample(stage, photo), expected)
    assert len(forward_passes) == 1


def test_saved_model_records_digest_without_weights(crops, tmp_path):
    images, labels = crops
    directory = save_tiny_model(tmp_path / "model", hidden_size=64)
    model = make_pretrained_classifier(model_name=directory).fit(images, labels)
    expected = model.predict_proba(images)
    io.save_model(tmp_path / "saved", model)
    max_bytes = (directory / "model.safetensors").stat().st_size / 5
    assert max((tmp_path / "saved").stat().st_size, len(pickle.dumps(model))) < max_bytes

    moved_directory = directory.rename(tmp_path / "moved")
    loaded = io.load_model(tmp_path / "saved")
    save_tiny_model(directory, seed=1, hidden_size=64)
    with pytest.raises(ValueError, match=f"other weights.*{model[-3].checkpoint_digest_}"):
        loaded.predict(images)
    loaded.set_params(descriptor__model_name=moved_directory)
    np.testing.assert_array_equal(loaded.predict_proba(images), expected)


def test_sharded_weights_give_identical_values(model_directory, photo, tmp_path):
    directory = save_tiny_model(tmp_path / "sharded", max_shard_size="30KB")
    assert len(list(directory.glob("*.safetensors"))) > 1
    expected = transform_sample(sc.PretrainedDescriptor(model_directory), photo)
    assert_identical(transform_sample(sc.PretrainedDescriptor(directory), photo), expected)


@pytest.mark.parametrize("max_shard_size", ["1GB", "30KB"])
def test_hub_name_downloads_only_settings_and_safetensors(
    max_shard_size, photo, tmp_path, monkeypatch
):
    directory, requests = save_tiny_model(tmp_path, max_shard_size=max_shard_size), []
    from huggingface_hub.errors import EntryNotFoundError

    def download_file(hub_name, file_name, revision):
        requests.append((hub_name, revision, Path(file_name).suffix))
        if not (directory / file_name).exists():
            raise EntryNotFoundError(file_name)
        return str(directory / file_name)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download_file)
    _checkpoint._download_checkpoint.cache_clear()
    stage = sc.PretrainedDescriptor("owner/tiny", revision="v1")
    assert len(transform_sample(stage, photo)) == 16
    assert set(requests) == {("owner/tiny", "v1", suffix) for suffix in (".json", ".safetensors")}
    (directory / "preprocessor_config.json").unlink()
    with pytest.raises(EntryNotFoundError, match="model_name='owner/other' must be"):
        sc.PretrainedDescriptor("owner/other").fit([photo])


def test_pickled_weights_are_rejected(model_directory, photo):
    (model_directory / "model.safetensors").rename(model_directory / "pytorch_model.bin")
    stage = sc.PretrainedDescriptor(model_directory)
    with pytest.raises(FileNotFoundError, match="Only safetensors"):
        stage.fit([photo])
    index = {"weight_map": {"layernorm.bias": "pytorch_model.bin"}}
    (model_directory / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(ValueError, match=r"must list \.safetensors files"):
        stage.fit([photo])


@pytest.mark.parametrize(
    "settings",
    [
        {"transformers_weights": "adapter_model.bin"},
        {"attn_implementation": "owner/kernel"},
        {"quantization_config": {}},
    ],
)
def test_settings_that_load_other_files_are_rejected(model_directory, photo, settings):
    update_json(model_directory / "config.json", **settings)
    with pytest.raises(ValueError, match=f"sets {next(iter(settings))}="):
        sc.PretrainedDescriptor(model_directory).fit([photo])


def test_adapter_is_rejected(model_directory, photo):
    (model_directory / "adapter_config.json").write_text("{}")
    with pytest.raises(ValueError, match="Merge the adapter"):
        sc.PretrainedDescriptor(model_directory).fit([photo])


def test_repository_code_is_not_run(model_directory, photo):
    (model_directory / "custom.py").write_text("raise AssertionError('The module was imported.')")
    class_names = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    update_json(model_directory / "config.json", model_type="custom", auto_map=class_names)
    with pytest.raises(ValueError, match="custom code"):
        sc.PretrainedDescriptor(model_directory).transform([photo])


def test_nondeterministic_models_are_rejected(model_directory, photo, tmp_path):
    update_json(model_directory / "config.json", num_hidden_layers=7)
    with pytest.raises(ValueError, match=r"lacks \d+ weights"):
        sc.PretrainedDescriptor(model_directory).transform([photo])
    with pytest.raises(ValueError, match="every part of an image"):
        sc.PretrainedDescriptor(save_tiny_model(tmp_path / "masked", "masked")).transform([photo])


def test_missing_directory_error(model_directory, photo):
    with pytest.raises(FileNotFoundError, match=r"model_name=.*is not a directory"):
        sc.PretrainedDescriptor(str(model_directory / "missing")).fit([photo])


def test_device_is_passed_to_model_and_input(model_directory, photo):
    import torch

    devices = set()

    def record_devices(module, arguments):
        if isinstance(module, torch.nn.Conv2d):
            devices.update([module.weight.device.type, arguments[0].device.type])

    with (
        torch.nn.modules.module.register_module_forward_pre_hook(record_devices),
        pytest.raises(NotImplementedError, match="meta tensor"),  # The device holds no values.
    ):
        sc.PretrainedDescriptor(model_directory, "meta").transform([photo])
    assert devices == {"meta"}
    with pytest.raises(RuntimeError, match="device='unknown' must be available"):
        sc.PretrainedDescriptor(model_directory, "unknown").transform([photo])


def test_missing_extra_error(crops, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    model = make_pretrained_classifier()
    with pytest.raises(ImportError, match=r"transformers.*pip install 'skcolor\[pretrained\]'"):
        model.fit(*crops)


def test_import_does_not_load_extra():
    script = (
        "import sys, skcolor; skcolor.presets.make_pretrained_classifier(); "
        "assert not {'torch', 'transformers', 'huggingface_hub'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(sc.__file__).parents[1])


@pytest.mark.parametrize("model_type", ["dinov2", "resnet"])
def test_preset_classifies_textures(model_directories, model_type, crops):
    images, labels = crops
    model = make_pretrained_classifier(model_name=model_directories[model_type])
    assert model.fit(images[:15], labels[:15]).score(images[15:], labels[15:]) == 1
    assert isinstance(model[-1], sc.OneVsRestSVC)
    indicators = np.eye(3, dtype=int)[labels]
    probabilities = model.fit(images[:15], indicators[:15]).predict_proba(images[15:])
    np.testing.assert_array_equal(probabilities.argmax(axis=1), labels[15:])


def test_preset_rescales_deep_images(model_directory, crops):
    images, labels = crops
    deep_images = [image.astype(np.uint16) * 16 for image in images]
    model = make_pretrained_classifier(model_name=model_directory)
    assert model.fit(deep_images[:15], labels[:15]).score(deep_images[15:], labels[15:]) == 1


def test_multiband_image_error(model_directory):
    with pytest.raises(ValueError, match=r"5 bands.*SelectBands"):
        sc.PretrainedDescriptor(model_directory).transform([np.zeros((20, 20, 5), np.uint8)])


def test_preset_accepts_pandas_output(model_directory, crops):
    model = make_pretrained_classifier(model_name=model_directory)
    expected = model.fit(*crops).decision_function(crops[0])
    with config_context(transform_output="pandas"):
        actual = model.set_output(transform="pandas").fit(*crops).decision_function(crops[0])
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_preset_runs_network_once_without_cache(model_directory, crops, forward_passes, defer_all):
    sc.set_config(cache_max_bytes=0)
    make_pretrained_classifier(model_name=model_directory).fit(*crops)
    assert len(forward_passes) == len(crops[0])


def test_grid_search_runs_network_once_per_image(crops, forward_passes, tmp_path, defer_all):
    # A grid of 35 x 35 tokens of 64 features is a bulk entry. The cache holds few of those.
    directory = save_tiny_model(tmp_path, hidden_size=64)
    sc.set_config(cache_max_bytes=5 << 20)
    grid = {"svc__C": [1, 10], "kernel__blocks__clusterer__n_clusters": [4, 8]}
    GridSearchCV(make_pretrained_classifier(model_name=directory), grid, cv=3).fit(*crops)
    assert len(forward_passes) == len(crops[0])


def test_select_descriptors_contract(crops, photo):
    stages = [sc.DenseSampler(), sc.DescriptorUnion([("a", sc.SIFT()), ("b", sc.ColorMoments())])]
    stage, samples = sc.SelectDescriptors("b"), make_pipeline(*stages).transform(crops[0][:3])
    assert_identical(stage.transform(samples), [sample.sets["b"] for sample in samples])
    check_stage(stage, samples)
    test_contract.test_estimator_contract(stages, stage, crops, photo)


def test_select_descriptors_errors():
    descriptors = sc.Descriptors([[1.0]])
    with pytest.raises(ValueError, match=r"name must be one of \['a'\], got 'b'"):
        sc.SelectDescriptors("b").transform([sc.DescriptorSets({"a": descriptors})])
    with pytest.raises(TypeError, match="needs DescriptorSets"):
        sc.SelectDescriptors("a").transform([descriptors])


def test_mean_pooling_matches_formula():
    values = np.random.default_rng(0).normal(size=(9, 5))
    rows = sc.MeanPooling().fit_transform([sc.Descriptors(values), sc.Descriptors(values[:0])])
    np.testing.assert_allclose(rows, [normalize_rows(values.mean(axis=0)), np.zeros(5)], atol=1e-6)
