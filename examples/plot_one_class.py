"""
Scoring unusual images
======================

With only normal images to train on, :class:`~sklearn.svm.OneClassSVM` on the kernel, or
:class:`~sklearn.neighbors.LocalOutlierFactor` on the distances, scores how typical a new image is.
The two share their cached distances.
"""

import matplotlib.pyplot as plt
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.svm import OneClassSVM

import skcolor as sc
from skcolor.datasets import load_sample_categories
from skcolor.plot import plot_ranking

data = load_sample_categories(n_per_class=30)
is_normal = data.target == data.target_names.index("biopsy")
X_train, X_test = data.images[data.train][is_normal[data.train]], data.images[data.test]

signature_steps = sc.DenseSampler(6, 1.5), sc.ColorHistogram(), sc.SignatureClusterer(10)
for final_steps in (
    (sc.EMDKernel(), OneClassSVM(kernel="precomputed")),
    (sc.EMDDistance(), LocalOutlierFactor(5, metric="precomputed", novelty=True)),
):
    model = make_pipeline(*signature_steps, *final_steps).fit(X_train)
    scores = model.decision_function(X_test)
    print(f"{type(model[-1]).__name__}: AUC {roc_auc_score(is_normal[data.test], scores):.2f}")

# %%
# The most and the least typical images
# -------------------------------------
# The normal class is "biopsy". A low score marks an unusual image.

figure, ax = plt.subplots(figsize=(8, 3.8), layout="constrained")
plot_ranking(X_test, scores, is_normal[data.test], ax=ax)
plt.show()
