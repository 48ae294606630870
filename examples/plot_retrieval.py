"""
Finding similar images
======================

:class:`~skcolor.EMDDistance` gives the distances from new images to the fitted ones, which
:class:`~sklearn.neighbors.NearestNeighbors` accepts with ``metric="precomputed"``. No labels are
needed.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline

import skcolor as sc
from skcolor.datasets import load_sample_categories

data = load_sample_categories(n_per_class=20)
collection, queries = data.images[data.train], data.images[data.test]
collection_labels, query_labels = data.target[data.train], data.target[data.test]

search = make_pipeline(
    sc.DenseSampler(6, 1.5),
    sc.ColorMoments(),
    sc.SignatureClusterer(10),
    sc.EMDDistance(),
    NearestNeighbors(n_neighbors=5, metric="precomputed"),
).fit(collection)

# A pipeline has no kneighbors method, so its last step is called separately.
distances, indices = search[-1].kneighbors(search[:-1].transform(queries))
precision = np.mean(collection_labels[indices] == query_labels[:, None])
print(f"Neighbors from the query's photograph: {precision:.0%} (chance: 17%)")

# %%
# The nearest neighbors
# ---------------------
# Each row shows a query, and then its neighbors with their distances.

figure, axes = plt.subplots(4, 6, figsize=(8, 6), layout="constrained")
for row_axes, query_index in zip(axes, range(0, len(queries), 30)):
    images = queries[query_index], *collection[indices[query_index]]
    titles = "query", *(f"{distance:.3f}" for distance in distances[query_index])
    for ax, image, title in zip(row_axes, images, titles):
        ax.imshow(image)
        ax.set_title(title)
        ax.set_axis_off()
plt.show()
