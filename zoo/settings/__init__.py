"""The settings of training: a frozen class for each part, and `Settings`, which holds them flat.

Each setting is a flag, a keyword of `train` and a key of config.json. Nothing here needs Keras.
"""

from clinzoo.settings.flat import Settings
from clinzoo.settings.workers import Workers

__all__ = ["Settings", "Workers"]
