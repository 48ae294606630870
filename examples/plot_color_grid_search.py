"""
The color pipeline in a grid search
===================================

Detect color corners, describe them with :class:`~skcolor.OpponentSIFT`, cluster each image's
descriptors into a signature, and classify with an SVM on the earth mover's distance (EMD) kernel.
The stages are scikit-learn transformers, so `GridSearchCV` tunes them together with the SVM.
"""

# %%
# The data
# --------
# :func:`~skcolor.datasets.load_sample_categories` returns crops of six photographs, labeled by
# photograph. No training crop overlaps a test crop, but the training crops overlap each other.

import matplotlib.pyplot as plt
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import skcolor as sc
from skcolor.datasets import load_sample_categories
from skcolor.plot import plot_keypoints

data = load_sample_categories()
X_train, y_train = data.images[data.train], data.target[data.train]
X_test, y_test = data.images[data.test], data.target[data.test]

detector = sc.ColorHarrisLaplace()
figure, axes = plt.subplots(2, 6, figsize=(9, 3.4), layout="constrained")
for label, class_name in enumerate(data.target_names):
    axes[0, label].set_title(class_name)
    for ax, keypoints in zip(axes[:, label], detector.transform(X_train[y_train == label][:2])):
        plot_keypoints(keypoints, max_points=10, ax=ax)

# %%
# The search
# ----------
# Results are cached in memory. The search detects and describes each image once, and solves each
# pair of signatures once for each `n_clusters`, whatever the number of folds and of values of `C`.

model = make_pipeline(
    detector,
    sc.OpponentSIFT(),
    sc.SignatureClusterer(),
    sc.EMDKernel(),
    SVC(kernel="precomputed"),
)
cluster_counts, C_values = [1, 4, 16], [0.1, 1, 10, 100]
param_grid = {"signatureclusterer__n_clusters": cluster_counts, "svc__C": C_values}
search = GridSearchCV(model, param_grid, cv=3).fit(X_train, y_train)
print(search.best_params_)

mean_scores = search.cv_results_["mean_test_score"].reshape(len(cluster_counts), len(C_values))
figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
for cluster_count, scores in zip(cluster_counts, mean_scores):
    ax.semilogx(C_values, scores, marker="o", label=cluster_count)
ax.set(xlabel="C", ylabel="cross-validated accuracy")
ax.legend(title="n_clusters")

# %%
# The test score
# --------------
# A validation crop can share most of its pixels with a crop in the training folds, so the
# cross-validated accuracy partly measures the recognition of pixels that the model has seen. Use it
# only to choose parameters. The test accuracy is for unseen parts of the same six photographs.

print(f"Cross-validated accuracy, with overlapping crops: {search.best_score_:.2f}")
print(f"Test accuracy: {search.score(X_test, y_test):.2f}")

figure, ax = plt.subplots(figsize=(5.5, 4.5), layout="constrained")
ConfusionMatrixDisplay.from_estimator(
    search, X_test, y_test, display_labels=data.target_names, cmap="Blues", ax=ax
)
ax.set_title("Test crops")
plt.show()
