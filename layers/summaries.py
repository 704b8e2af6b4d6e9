"""The summaries of clinzoo.summaries, on the tensors of whichever backend Keras runs on."""

import keras

from clinzoo import summaries
from clinzoo.summaries import PAPER_SUMMARIES, SUMMARIES, check_names

__all__ = ["PAPER_SUMMARIES", "SUMMARIES", "View", "check_names"]


class View(summaries.View):
    """A view whose summaries have gradients."""

    ops = keras.ops
