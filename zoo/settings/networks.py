"""The settings of the encoders that are plain neural networks."""

from dataclasses import dataclass

from clinzoo.settings.part import setting
from clinzoo.settings.training import DescentSettings

FINE_TUNING_RATE = 1e-4


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(DescentSettings):
    """What all of them have."""

    group = "neural network"
    averaging = 0.96

    units: int = setting(64, "The size of the hidden state or of each hidden layer.", 1, 4096)
    dropout: float = setting(0.5, "The dropout rate.", 0, 0.95)
    l2: float = setting(1e-3, "The ridge penalty on the weights.")


@dataclass(frozen=True, kw_only=True)
class RecurrentSettings(NetworkSettings):
    """Of the encoders that read a series step by step."""

    units: int = 96


@dataclass(frozen=True, kw_only=True)
class MlpSettings(NetworkSettings):
    """Of the encoder of tables."""

    hidden_layers: int = setting(1, "The number of hidden layers; moe has none.", 0, 20)
    bins: int = setting(16, "The quantile bins of each number; moe has none.", 0, 256)
    l1: float = setting(1.5e-3, "The L1 penalty on the concepts' weights, or on an mlp's head.")
    learning_rate: float = 0.015

    def head_penalties(self) -> dict[str, float]:
        # L1 suits a gate, because an expert's blind spot shows in a few features among many.
        return {"l1": self.l1, "l2": self.l2}


@dataclass(frozen=True, kw_only=True)
class ConvSettings(NetworkSettings):
    """Of the small convolutional encoder."""

    averaging = 0.98

    epochs: int = 30
    patience: int = 4
    batch_size: int = 64
    learning_rate: float = 3e-3
    dropout: float = 0.3


@dataclass(frozen=True, kw_only=True)
class PretrainedSettings(ConvSettings):
    """Of the encoder on a pretrained backbone."""

    averaging = 0.9

    backbone: str = setting(
        "hf://timm/resnet18.a1_in1k", "A keras-hub preset, by name or as a folder."
    )
    fine_tune: bool = setting(
        False, f"Train the backbone too. The default learning rate is then {FINE_TUNING_RATE}."
    )
    learning_rate: float = 1e-3
    units: int = 128

    @classmethod
    def implied(cls, given: dict[str, object]) -> dict[str, object]:
        return {"learning_rate": FINE_TUNING_RATE} if given.get("fine_tune") else {}
