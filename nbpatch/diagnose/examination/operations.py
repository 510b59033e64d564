"""torch's operations by role. A name stands for the function, the method and the in-place form."""

from __future__ import annotations

from .evidence import Scale, Task


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


RESHAPING = _names("view view_as reshape reshape_as flatten unflatten squeeze unsqueeze")
TRANSPOSING = _names("transpose permute t T mT movedim swapaxes")
CASTING = _names("contiguous clone to float double half bfloat16 long type type_as cpu cuda")
# These move values about and compute nothing.
LAYOUT = RESHAPING | TRANSPOSING | CASTING | _names("getitem narrow select expand pin_memory")
# These make a batch out of a data set.
SELECTING = LAYOUT | _names("stack index_select split chunk unbind iter detach")
DROPOUT = _names("dropout dropout1d dropout2d dropout3d alpha_dropout")
BATCH_NORM = _names("batch_norm")
STATEFUL = BATCH_NORM | _names("instance_norm")

CONVOLUTION = _names("conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d")
PRODUCT = _names("matmul mm bmm addmm")
AFFINE = CONVOLUTION | PRODUCT | _names("linear")
POOLING = _names(
    "max_pool1d max_pool2d max_pool3d avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d "
    "adaptive_avg_pool2d adaptive_avg_pool3d"
)
EMBEDDING = _names("embedding embedding_bag")
RECURRENT = _names("lstm gru rnn_tanh rnn_relu")
FUSED_ATTENTION = _names("scaled_dot_product_attention multi_head_attention_forward")
SEQUENCE_LAYERS = RECURRENT | _names("multi_head_attention_forward")

SOFTMAX = _names("softmax log_softmax")
LOGARITHM = _names("log log2 log10 log1p log_softmax logsumexp log_sigmoid xlogy")
RECTIFIER = _names("relu relu6 clamp clamp_min")
SQUASHING = _names("softmax sigmoid tanh hardsigmoid")
FILLING = _names("masked_fill where full full_like setitem")
CUTTING = _names("detach data tensor")
SUBTRACTING = _names("sub rsub subtract")
MAGNITUDE = _names("pow square abs mul norm vector_norm")
ARITHMETIC = SUBTRACTING | _names("add mul div truediv")

LOSSES: dict[str, tuple[Task, Scale]] = {
    "cross_entropy": ("classes", "logits"),
    "nll_loss": ("classes", "log-probabilities"),
    "kl_div": ("classes", "log-probabilities"),
    "multilabel_soft_margin_loss": ("binary", "logits"),
    "binary_cross_entropy_with_logits": ("binary", "logits"),
    "binary_cross_entropy": ("binary", "probabilities"),
    "mse_loss": ("regression", "values"),
    "l1_loss": ("regression", "values"),
    "smooth_l1_loss": ("regression", "values"),
    "huber_loss": ("regression", "values"),
}
# These fail on a value out of range.
RANGE_CHECKED = _names("cross_entropy nll_loss binary_cross_entropy")
IN_PLACE_OPERATORS = {
    "__iadd__": "add",
    "__isub__": "sub",
    "__imul__": "mul",
    "__idiv__": "div",
    "__itruediv__": "div",
    "__setitem__": "setitem",
}
