"""
Boosting on regions
===================

Each round of :class:`~skcolor.RegionBoostClassifier` adds one rule: does the image have a region
whose descriptor is within a threshold of this prototype? The model therefore needs no vocabulary
or kernel, and each of its votes points to a region.
"""

# %%
# Two descriptor sets
# -------------------
# :class:`~skcolor.DescriptorUnion` keeps the descriptors of segments and of corners separate, and
# each round chooses its prototype from either set.

import matplotlib.pyplot as plt
import numpy as np
from sklearn.pipeline import make_pipeline

import skcolor as sc
from skcolor.datasets import load_sample_categories
from skcolor.plot import plot_fired_regions, plot_segments

data = load_sample_categories()
X_train, y_train = data.images[data.train], data.target[data.train]
X_test, y_test = data.images[data.test], data.target[data.test]

segmenter = sc.SimilarityMeasureSegmenter()
union = sc.DescriptorUnion(
    [
        ("segments", make_pipeline(segmenter, sc.ColorMoments())),
        ("corners", make_pipeline(sc.HarrisLaplace(), sc.OpponentSIFT())),
    ]
)
classifier = sc.RegionBoostClassifier(n_estimators=50, max_prototypes=4000)
model = make_pipeline(union, classifier).fit(X_train, y_train)

for set_name, prototypes in classifier.prototypes_.items():
    print(f"Prototypes chosen from the {set_name}: {len(prototypes)}")
print(f"Test accuracy: {model.score(X_test, y_test):.2f}")

# %%
# Accuracy after each round
# -------------------------
# The test crops share no pixels with the training crops. Cross-validation within the training part
# would be optimistic, because those crops overlap each other.

figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
for part_name, X, y in ("training", X_train, y_train), ("test", X_test, y_test):
    staged_scores = classifier.staged_decision_function(union.transform(X))
    accuracies = [np.mean(scores.argmax(axis=1) == y) for scores in staged_scores]
    ax.plot(range(1, len(accuracies) + 1), accuracies, label=part_name)
ax.set(xlabel="boosting rounds", ylabel="accuracy")
ax.legend()

# %%
# The regions that voted
# ----------------------
# Each row shows a test crop, its segments, and the segments and corners that voted for the
# predicted class.

# sphinx_gallery_thumbnail_number = 2
figure, axes = plt.subplots(3, 3, figsize=(8, 7.2), layout="constrained")
for (image_ax, segments_ax, votes_ax), class_name in zip(axes, ["cat", "flower", "temple"]):
    image = X_test[y_test == data.target_names.index(class_name)][0]
    image_ax.imshow(image)
    image_ax.set_axis_off()
    image_ax.set_title(f"true class: {class_name}")

    plot_segments(segmenter.transform([image])[0], ax=segments_ax)
    segments_ax.set_title("segments")

    plot_fired_regions(classifier, union.transform([image])[0], ax=votes_ax)
    votes_ax.set_title(f"predicted: {data.target_names[model.predict([image])[0]]}")
plt.show()
