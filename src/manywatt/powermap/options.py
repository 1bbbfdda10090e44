"""The choice of model, and the GAN's settings. Nothing here imports PyTorch."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from manywatt.files.settings import Settings

ModelName = Literal["basis", "gan", "linear", "nearest", "mean"]
MAX_GAN_WIDTH = 2


class GanOptions(Settings):
    width: float = Field(default=1.0, gt=0, le=MAX_GAN_WIDTH)
    """Scales the channels of every hidden layer; 1 is the published size."""
    epochs: int = Field(default=30, ge=1, le=100_000)
    batch_size: int = Field(default=16, ge=1, le=1024)
    checkpoint: Path | None = None
    """Training saves its state here, and resumes from it if it exists."""
    checkpoint_every_s: float = Field(default=120.0, ge=0)
