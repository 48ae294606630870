"""Stages from descriptors to one summary per image."""

from skcolor.encode._codebook import VLAD, BagOfWords
from skcolor.encode._encoder import CodebookEncoder
from skcolor.encode._fisher import FisherVector
from skcolor.encode._pooling import MeanPooling
from skcolor.encode._projection import project_color_sift
from skcolor.encode._prototype_distances import PrototypeDistances
from skcolor.encode._second_order import SecondOrderPooling
from skcolor.encode._signature import SignatureClusterer

__all__ = [
    "VLAD",
    "BagOfWords",
    "CodebookEncoder",
    "FisherVector",
    "MeanPooling",
    "PrototypeDistances",
    "SecondOrderPooling",
    "SignatureClusterer",
    "project_color_sift",
]
