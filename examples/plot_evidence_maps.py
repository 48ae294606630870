"""
Where is the evidence?
======================

:func:`~skcolor.inspection.compute_evidence_map` attributes a class's score to the parts of an
image. Here a model that is trained on single crops explains a mosaic of four.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.pipeline import make_pipeline

import skcolor as sc
from skcolor.datasets import load_sample_categories
from skcolor.inspection import compute_evidence_map
from skcolor.plot import plot_evidence_map

data = load_sample_categories(n_per_class=20)
names = np.array(data.target_names)[data.target]
model = make_pipeline(
    sc.DenseSampler(4, 1.5),
    sc.OpponentSIFT(),
    sc.FisherVector(8, pca=24),
    sc.OneVsRestSVC(kernel="linear"),
).fit(data.images[data.train], names[data.train])

# %%
# One map per class
# -----------------
# Red regions raise the class's score, and blue regions lower it.

class_names = ["biopsy", "cat", "galaxies", "temple"]
crops = [data.images[data.test][names[data.test] == name][0] for name in class_names]
mosaic = np.vstack([np.hstack(crops[:2]), np.hstack(crops[2:])])

figure, axes = plt.subplot_mosaic(
    [["image", *class_names[:2]], ["image", *class_names[2:]]],
    figsize=(10, 5),
    layout="constrained",
)
axes["image"].imshow(mosaic)
axes["image"].set_axis_off()
axes["image"].set_title("biopsy, cat\ngalaxies, temple")
for name in class_names:
    evidence_map = compute_evidence_map(model, mosaic, name)
    plot_evidence_map(mosaic, evidence_map, class_label=name, ax=axes[name])
plt.show()
