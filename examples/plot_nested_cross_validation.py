"""
Nested cross-validation
=======================

A search's `best_score_` is optimistic, because the same folds choose the parameters and score them.
Nested cross-validation repeats the whole search in each outer fold, and scores it on images that
it has not seen. This example also shows a bias that nesting does not remove.
"""

# %%
# A search inside cross-validation
# --------------------------------
# The pipeline is fitted once for each candidate, inner fold and outer fold. The cache computes each
# signature and each distance only once, and the kernel still fits its scale on each training fold.

import matplotlib.pyplot as plt
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import skcolor as sc
from skcolor.datasets import load_sample_categories

data = load_sample_categories(n_per_class=30)
X_train, y_train = data.images[data.train], data.target[data.train]
X_test, y_test = data.images[data.test], data.target[data.test]

model = make_pipeline(
    sc.DenseSampler(8, 2),
    sc.ColorMoments(),
    sc.SignatureClusterer(8),
    sc.EMDKernel(),
    SVC(kernel="precomputed"),
)
param_grid = {"emdkernel__gamma": [0.5, 2], "svc__C": [1, 10]}
inner_cv = StratifiedKFold(3, shuffle=True, random_state=0)
outer_cv = StratifiedKFold(4, shuffle=True, random_state=1)
search = GridSearchCV(model, param_grid, cv=inner_cv)

nested_scores = cross_val_score(search, X_train, y_train, cv=outer_cv)
print(f"Accuracy in each outer fold: {nested_scores.round(2)}")

# %%
# What each score estimates
# -------------------------
# The training crops overlap each other, so an outer fold shares pixels with the folds that the
# search was fitted on. The nested score is free of selection bias, but it estimates the accuracy on
# more crops of the *same parts* of the photographs. Only the test crops come from other parts.

search.fit(X_train, y_train)
scores = {
    "best_score_\n(selection bias and overlap)": search.best_score_,
    "nested\n(overlap)": nested_scores.mean(),
    "test crops\n(neither)": search.score(X_test, y_test),
}

figure, ax = plt.subplots(figsize=(6.5, 3.8), layout="constrained")
bars = ax.bar(list(scores), list(scores.values()), color=["C0", "C0", "C1"], width=0.6)
ax.bar_label(bars, fmt="%.2f", label_type="center", color="white")
ax.plot([1] * len(nested_scores), nested_scores, "k.", label="outer folds")
ax.set(ylabel="accuracy", ylim=(0, 1.1))
ax.legend(loc="upper right")
plt.show()

# %%
# With this few images, sampling noise can exceed the selection bias, so the first two scores can
# come in either order.
#
# Video frames, tiles of one slide and photographs of one object are dependent in the same way as
# these crops. Give such images one group id, and use a splitter such as `StratifiedGroupKFold` in
# both loops.
