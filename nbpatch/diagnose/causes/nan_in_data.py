"""The data holds a NaN or an infinity."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, name_of
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    found = case.evidence.get("non_finite")
    if not found or found["source"] not in ("inputs", "targets"):
        return None
    met, part = found["operation"], found["source"]
    return KIND.found(
        found["source_at"] or met["at"],
        f"At step {found['step']}, {found['share']:.1%} of the batch's {part} are not finite "
        f"before {name_of(met)} gets them.",
        choices=[
            f"Drop the rows whose {part} are not finite, as with dropna() or torch.isfinite().",
            "Fill the gaps with the training set's mean or median."
            if part == "inputs"
            else "Keep the rows, and leave their missing targets out of the loss with a mask.",
            "If the raw data is clean, look for a division by 0 or a logarithm in its preparation.",
        ],
        related=[("where the batch is used", met["at"])],
    )


KIND = Kind(
    code="nan-in-data",
    area="Data",
    summary=(
        "The data has missing or infinite values, and the first batch that holds one turns the "
        "loss and then every weight into NaN."
    ),
    test=(
        "The first non-finite value of a replayed step is in a batch, and no operation of the "
        "model made it."
    ),
    mend="Your choice: drop the rows, or fill the gaps.",
    check=check,
    of_data=True,
)
