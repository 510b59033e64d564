"""What becomes of a value that is passed to a library function, by the function's name."""

from __future__ import annotations

import re
from functools import lru_cache

from nbpatch.analysis.values import Call, Ref, as_call

# Methods and wrappers whose result stands for their first operand.
SAME_OBJECT_METHODS = {
    "per_device_loader",
    "share_memory",
    "requires_grad_",
    "to",
    "cuda",
    "cpu",
    "half",
    "float",
    "double",
    "bfloat16",
    "train",
    "eval",
}
WRAPPERS = {
    "compile",
    "DataParallel",
    "DistributedDataParallel",
    "FullyShardedDataParallel",
    "unwrap_model",
    "MpDeviceLoader",
    "ParallelLoader",
    "train_on_responses_only",
}
REPORTERS = {
    *("IPython", "comet_ml", "json", "logging", "matplotlib", "mlflow", "neptune", "os"),
    *("pandas", "pickle", "plotly", "pprint", "seaborn", "tqdm", "trackio", "wandb", "yaml"),
}
REPORTING = re.compile(
    r"(?i)(print|display|format|repr|open|info|debug|warn(ing)?|write\w*|append|update|type|id"
    r"|log(_\w+|ger)?|add_(scalars?|text|hparams)|set_(postfix|description|x?title|[xy]\w+)\w*"
    r"|\w*plot\w*|ax[hv]line|summary\w*|\w*(save|load|checkpoint|ckpt|resume)\w*"
    r"|get_(current_|last_)?(lr|learning_rate)|hasattr|isinstance|_found_inf_per_device)"
)


# These leave the dicts, lists and objects that they are given as they are.
READERS = REPORTERS - {"os"} | set(
    """
    PIL accelerate albumentations apex bitsandbytes clearml cv2 datasets deepspeed diffusers einops
    evaluate gym gymnasium huggingface_hub ipywidgets jax lightning math monai mup networkx nltk
    numba numpy optimum optuna peft polars pytorch_lightning rich safetensors scipy
    sentence_transformers skimage sklearn spacy sympy tensorboardX tensorflow tiktoken timm
    tokenizers torch torch_geometric torch_xla torchaudio torchinfo torchmetrics torchsummary
    torchtext torchvision transformers triton trl unsloth weave
    """.split()  # noqa: SIM905
)
# Names that mean the same from any package, and on an object of unknown origin.
READING = re.compile(
    r"\w*(Trainer|Arguments)|DataLoader|Module|Sequential|Tensor|tensor|no_grad|inference_mode|tqdm"
    r"|backward|step|zero_grad|(named_)?parameters|modules|children|(load_)?state_dict|apply"
    r"|view|reshape|permute|cat|stack|item|register_\w+|print\w*|info|debug|warning|log(_\w+)?"
)
CALLS_BACK_AT_ONCE = ("apply", "filter", "fork", "launch", "map", "optimize", "spawn")
BASE_CLASSES = ("Module", "Optimizer", "LRScheduler", "Tensor")


@lru_cache(maxsize=4096)
def only_reads(package: str, name: str) -> bool:
    return package in READERS or bool(READING.fullmatch(name))


def only_reports(call: Call) -> bool:
    """Whether a call prints, logs, plots or stores its arguments, and so changes no training."""
    origin = as_call(call.receiver) or call
    name = origin.name if not isinstance(call.callee.root, Ref) else call.name
    if name.partition(".")[0] in REPORTERS:
        return True
    is_data = call.name.startswith("torch.log") or "loader" in call.short_name.lower()
    return not is_data and bool(REPORTING.fullmatch(call.short_name))
