"""Keep a run off experiment trackers and the model hub."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .hooks import wrap_on_import
from .log import Log
from .source import UserCode

ENVIRONMENT = {
    "WANDB_MODE": "disabled",
    "WANDB_ERROR_REPORTING": "false",
    "COMET_AUTO_LOG_DISABLE": "1",
    "COMET_START_ONLINE": "0",
    "COMET_MODE": "DISABLED",  # read by transformers' callback, and not by Comet itself
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "disabled",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
# An argument outranks the environment, so these calls get theirs replaced.
MODES = {
    "wandb:init": "disabled",
    "swanlab:init": "disabled",
    "neptune:Run.__init__": "debug",
    "neptune_scale:Run.__init__": "disabled",
}
# Every address of MLflow's goes through these, also one that is given to a client or a logger.
MLFLOW_ADDRESSES = (
    "mlflow.tracking._tracking_service.utils:_resolve_tracking_uri",
    "mlflow.tracking._model_registry.utils:_resolve_registry_uri",
)
_HUB_WRITES = (
    "create_repo",
    "create_commit",
    "create_branch",
    "create_tag",
    "upload_file",
    "upload_folder",
    "upload_large_folder",
    "preupload_lfs_files",
    "delete_file",
    "delete_folder",
    "delete_repo",
)
_HUB_LOGINS = ("login", "notebook_login", "interpreter_login")
SKIPPED = (
    *(f"wandb:{name}" for name in ("login", "sweep", "agent")),
    *(f"comet_ml:{name}" for name in ("login", "init")),
    *(f"mlflow:{name}" for name in ("login", "set_tracking_uri", "set_registry_uri")),
    "swanlab:login",
    "clearml:Task.set_offline",
    *(f"huggingface_hub._login:{name}" for name in _HUB_LOGINS),
    *(f"huggingface_hub.hf_api:{owner}{name}" for name in _HUB_WRITES for owner in ("HfApi.", "")),
    "huggingface_hub.hub_mixin:ModelHubMixin.push_to_hub",
    "transformers.utils.hub:PushToHubMixin.push_to_hub",
    "transformers.trainer:Trainer.init_hf_repo",
    "transformers.trainer:Trainer.push_to_hub",
    "transformers.trainer:Trainer._push_from_checkpoint",
    "datasets.arrow_dataset:Dataset.push_to_hub",
    "datasets.dataset_dict:DatasetDict.push_to_hub",
)


def switch_off_trackers(scratch: Path, code: UserCode, log: Log) -> None:
    def skip(target: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        from unittest.mock import MagicMock

        log.write_once("skipped", kind="upload", text=target.partition(":")[2], place=code.here())
        return MagicMock()  # callers go on to read the repository's name or address from it

    def start_in(mode: str, start: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return start(*args, **{**kwargs, "mode": mode})

    store = (scratch / "mlruns").as_uri()
    os.environ.update(ENVIRONMENT, MLFLOW_TRACKING_URI=store)
    for target, mode in MODES.items():
        wrap_on_import(target, functools.partial(start_in, mode))
    for target in MLFLOW_ADDRESSES:
        wrap_on_import(target, lambda *_, **__: store)
    for target in SKIPPED:
        wrap_on_import(target, functools.partial(skip, target))
