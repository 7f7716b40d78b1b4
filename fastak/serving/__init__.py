"""A trained model at work: predicting, and the saved file. Private."""

from fastak.serving import _file as saved_file
from fastak.serving._decoder import OutputDecoder
from fastak.serving._embedding import embedder
from fastak.serving._predictor import Predictor
from fastak.serving._shifts import unshifted
from fastak.serving._strings import as_strings
from fastak.serving.export._export import export
