"""Compare `EMDNystroem`, on a fifth of the images as landmarks, with the exact kernel.

python benchmarks/landmarks.py VOC_DIRECTORY
"""

import sys

from common import load_voc_split
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from voc_runs import make_single_channel_classifier

import skcolor as sc
from skcolor.metrics import voc_average_precision_scorer


def main(voc_directory):
    train_paths, train_labels = load_voc_split(voc_directory, "trainval", stride=5)
    test_paths, test_labels = load_voc_split(voc_directory, "test", stride=5)
    extractor = make_single_channel_classifier(sc.OpponentSIFT(), n_jobs=-1)[:-2]
    X_train, X_test = extractor.transform(train_paths), extractor.transform(test_paths)
    y_train = (train_labels == 1).astype(int)  # OneVsRestClassifier does not accept -1.
    landmark_count = len(X_train) // 5
    for transformer, classifier in (
        (sc.EMDKernel(n_jobs=-1), sc.OneVsRestSVC()),
        (sc.EMDNystroem(landmark_count, n_jobs=-1), OneVsRestClassifier(LinearSVC(C=10))),
    ):
        model = make_pipeline(transformer, classifier).fit(X_train, y_train)
        mean_precision = voc_average_precision_scorer(model, X_test, test_labels)
        print(f"{type(transformer).__name__} mAP {mean_precision:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
