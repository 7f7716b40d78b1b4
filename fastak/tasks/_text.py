"""The estimators for texts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fastak import _checks
from fastak.auto_model import Folder, Unset
from fastak.blocks import TextBlock, TextInput
from fastak.tasks._task import Classifier, Regressor, Task


class _TextTask(Task):
    max_length: int | None
    pretrained: bool | Folder = None

    def _build_graph(self) -> tuple[Any, Any]:
        texts = TextInput(max_length=self.max_length)
        return texts, self._head()(TextBlock(pretrained=self.pretrained)(texts))


class TextClassifier(_TextTask, Classifier):
    """Classifies texts in any script: a list, array or Series of strings or UTF-8 bytes.

    The arguments are those of `AutoModel`, `ClassificationHead` and `TextInput`, and `TextBlock`'s
    `pretrained`. The families for `models` are "linear", "pretrained", "fine_tuned", "cnn", "rnn"
    and "transformer".
    """

    @_checks.strict
    def __init__(
        self,
        num_classes: int | None = None,
        multi_label: bool = False,
        loss: Any = None,
        metrics: Any = None,
        project_name: str = Unset("text_classifier"),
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
        max_length: int | None = None,
        pretrained: bool | Folder = None,
        pos_label: Any = None,
        threshold: float = 0.5,
    ) -> None:
        self._keep(locals())


class TextRegressor(_TextTask, Regressor):
    """Predicts one or more numbers from each text.

    The arguments are as for `TextClassifier`, with those of `RegressionHead`.
    """

    @_checks.strict
    def __init__(
        self,
        output_dim: int | None = None,
        loss: Any = "mean_squared_error",
        metrics: Any = None,
        project_name: str = Unset("text_regressor"),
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
        max_length: int | None = None,
        pretrained: bool | Folder = None,
    ) -> None:
        self._keep(locals())
