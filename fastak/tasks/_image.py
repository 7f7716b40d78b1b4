"""The estimators for images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fastak import _checks
from fastak.auto_model import Folder, Unset
from fastak.blocks import ImageAugmentation, ImageBlock, ImageInput
from fastak.tasks._task import Classifier, Regressor, Task


class _ImageTask(Task):
    image_size: int | tuple[int, int] | None
    resize: str
    augment: bool | ImageAugmentation | None
    pretrained: bool | Folder

    def _build_graph(self) -> tuple[Any, Any]:
        images = ImageInput(image_size=self.image_size, resize=self.resize)
        block = ImageBlock(augment=self.augment, pretrained=self.pretrained)
        return images, self._head()(block(images))


class ImageClassifier(_ImageTask, Classifier):
    """Classifies images: a folder of class folders, a list of paths, an array or a dataset.

    The arguments are those of `AutoModel`, `ClassificationHead` and `ImageInput`, and
    `ImageBlock`'s `augment` and `pretrained`. The families for `models` are "cnn", "pretrained" and
    "fine_tuned"; and, only when they are named, "mlp", "resnet", "xception" and "efficient".
    """

    @_checks.strict
    def __init__(
        self,
        num_classes: int | None = None,
        multi_label: bool = False,
        loss: Any = None,
        metrics: Any = None,
        project_name: str = Unset("image_classifier"),
        max_trials: int | None = None,
        directory: Folder = None,
        objective: Any = "val_loss",
        tuner: Any = None,
        overwrite: bool = False,
        seed: int | None = None,
        max_model_size: int | None = None,
        *,
        time_limit: float | None = None,
        models: Sequence[str] | None = None,
        optimizer: Any = None,
        learning_rate: float | None = None,
        ensemble: bool = True,
        refit: bool = False,
        kernels: str = "auto",
        parallel_trials: int | None = None,
        distribution_strategy: Any = None,
        verbose: int | bool = 1,
        image_size: int | tuple[int, int] | None = None,
        resize: str = "crop",
        augment: bool | ImageAugmentation | None = None,
        pretrained: bool | Folder = None,
        pos_label: Any = None,
        threshold: float = 0.5,
    ) -> None:
        self._keep(locals())


class ImageRegressor(_ImageTask, Regressor):
    """Predicts one or more numbers from each image.

    The arguments are as for `ImageClassifier`, with those of `RegressionHead`.
    """

    @_checks.strict
    def __init__(
        self,
        output_dim: int | None = None,
        loss: Any = "mean_squared_error",
        metrics: Any = None,
        project_name: str = Unset("image_regressor"),
        max_trials: int | None = None,
        directory: Folder = None,
        objective: Any = "val_loss",
        tuner: Any = None,
        overwrite: bool = False,
        seed: int | None = None,
        max_model_size: int | None = None,
        *,
        time_limit: float | None = None,
        models: Sequence[str] | None = None,
        optimizer: Any = None,
        learning_rate: float | None = None,
        ensemble: bool = True,
        refit: bool = False,
        kernels: str = "auto",
        parallel_trials: int | None = None,
        distribution_strategy: Any = None,
        verbose: int | bool = 1,
        image_size: int | tuple[int, int] | None = None,
        resize: str = "crop",
        augment: bool | ImageAugmentation | None = None,
        pretrained: bool | Folder = None,
    ) -> None:
        self._keep(locals())
