from . import datasets as datasets
from . import metrics as metrics
from ._core.per_image import PerImage as PerImage
from ._core.records import WorkingImage as WorkingImage
from ._core.records import Keypoints as Keypoints
from ._core.records import Segmentation as Segmentation
from ._core.records import Descriptors as Descriptors
from ._core.records import DescriptorSets as DescriptorSets
from ._core.records import Signature as Signature
from .describe._sift import SIFT as SIFT
from .describe._sift import OpponentSIFT as OpponentSIFT
from .describe._sift import WSIFT as WSIFT
from .describe._sift import RGSIFT as RGSIFT
from .describe._sift import RGBSIFT as RGBSIFT
from .detect._harris import HarrisLaplace as HarrisLaplace
from .detect._harris import ColorHarrisLaplace as ColorHarrisLaplace
from .encode._signature import SignatureClusterer as SignatureClusterer
from .ensemble._svm import OneVsRestSVC as OneVsRestSVC
from .image._pixels import Shrink as Shrink
from .image._reading import read_image as read_image
from .kernels._emd_kernel import EMDKernel as EMDKernel
from .kernels._nystroem import EMDNystroem as EMDNystroem
from .kernels._pairwise import pairwise_emd as pairwise_emd
from .kernels._sum import MultiFeatureKernelSum as MultiFeatureKernelSum

__version__: str
