"""Set an argument of a call, or of the construction of the layer that it runs."""

from __future__ import annotations

import ast
from collections.abc import Mapping

from nbpatch.faults.fragment import Fragment
from nbpatch.mend.patch import Patch
from nbpatch.mend.wrapping import through_imports

_RECURRENT = "input_size hidden_size num_layers bias batch_first dropout bidirectional"
_TRANSFORMER = "d_model nhead dim_feedforward dropout activation layer_norm_eps batch_first"
_ADAM = "params lr betas eps weight_decay"
# The order of the parameters, less the tensor that a function or method works on.
POSITIONS = {
    **dict.fromkeys(("softmax", "logsoftmax"), "dim"),
    **dict.fromkeys(("lstm", "gru"), _RECURRENT),
    "rnn": _RECURRENT.replace("bias", "nonlinearity bias"),
    "multiheadattention": "embed_dim num_heads dropout bias add_bias_kv add_zero_attn kdim vdim "
    "batch_first",
    **dict.fromkeys(("transformerencoderlayer", "transformerdecoderlayer"), _TRANSFORMER),
    "transformer": "d_model nhead num_encoder_layers num_decoder_layers dim_feedforward dropout "
    "activation custom_encoder custom_decoder layer_norm_eps batch_first",
    **dict.fromkeys(("adam", "adamw", "radam", "nadam", "adamax"), _ADAM),
    "clipgradvalue": "clip_value",
    "rmsprop": "params lr alpha eps weight_decay momentum",
    "dataloader": "dataset batch_size shuffle sampler batch_sampler num_workers collate_fn",
}


def set_arguments(patch: Patch, at: Fragment, given: Mapping[str, str]) -> None:
    flow = patch.flow
    call = flow.construction(at) or at
    assert isinstance(call.node, ast.Call)
    order = POSITIONS.get(flow.name_of(call), "").split()
    takes_tensor = bool(order) and not (flow.is_construction(call) or flow.is_method(call))
    for keyword, code in given.items():
        position = order.index(keyword) + takes_tensor if keyword in order else None
        if (
            position is None
            and not call.argument(keyword)
            and len(call.node.args) > max(1, len(order))
        ):
            why = f"{keyword} may be among the arguments that are given by position"
            patch.refuse(call, why, "Give them by keyword, and try again.")
        patch.set_argument(call, keyword, position, through_imports(patch, code, call))
