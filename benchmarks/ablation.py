"""What each default of the plain color pipeline contributes, on tuning images of four domains.

python benchmarks/ablation.py DATA_DIRECTORY [ROW_PATTERN]

DATA_DIRECTORY holds VOC2007 and the sets of domain_data.py.
"""

import re
import sys
from pathlib import Path

from common import load_voc_split, print_table
from domain_data import load_domain, make_split
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

import skcolor as sc
from skcolor.metrics import voc_average_precision_scorer

DOMAIN_NAMES = "ucmerced", "kth_tips_gray", "breakhis400"
SPLIT_COUNT = 5
CLASSIC_WINDOW = {"opponentsift__bin_size": 3, "opponentsift__blur": 0.7}
NO_WEIGHTING = {"signatureclusterer__response_exponent": 0}
NO_PROJECTION = {"signatureclusterer__project": False}
VARIANTS = {
    "the defaults": {},
    "`project=False`": NO_PROJECTION,
    "`response_exponent=0`": NO_WEIGHTING,
    "`bin_size=3, blur=0.7`": CLASSIC_WINDOW,
}


def score_variant(params, images, y, splits, scoring):
    extractor = make_pipeline(sc.HarrisLaplace(), sc.OpponentSIFT(), sc.SignatureClusterer())
    distances = sc.pairwise_emd(extractor.set_params(**params).transform(images))
    model = make_pipeline(sc.EMDKernel("precomputed"), sc.OneVsRestSVC())
    return cross_val_score(model, distances, y, cv=splits, scoring=scoring).mean()


def main(data_directory, row_pattern=""):
    images, y = load_voc_split(Path(data_directory, "VOC2007"), "trainval", 5)
    folds = list(KFold(SPLIT_COUNT, shuffle=True, random_state=0).split(y))
    tasks = [(images, y, folds, voc_average_precision_scorer)]
    for name in DOMAIN_NAMES:
        domain = load_domain(data_directory, name, "tuning")
        splits = [make_split(domain, seed) for seed in range(SPLIT_COUNT)]
        tasks.append((domain.images, domain.target, splits, "accuracy"))
    rows = (
        [name, *(score_variant(params, *task) for task in tasks)]
        for name, params in VARIANTS.items()
        if re.search(row_pattern, name)
    )
    print_table(["", "VOC2007 mAP", *DOMAIN_NAMES], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
