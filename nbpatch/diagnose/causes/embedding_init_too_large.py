"""Embeddings start so large that the first outputs are wild."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    found, scores = case.evidence.get("embeddings"), case.evidence.get("scores")
    if not (found and scores):
        return None
    starts_wild = scores["losses"][0] > 2 * scores["guess"] > 0
    if not (starts_wild or (found["deviation"] > 2 and not case.learns_well)):
        return None
    return KIND.found(
        found["sites"][0],
        f"The embeddings start with a spread of {found['deviation']:.2g}, and the first loss is "
        f"{scores['losses'][0]:.3g}, where guessing scores {scores['guess']:.3g}.",
        *(mend("init-embeddings", at=",".join(found["sites"]), std=std) for std in (0.05, 0.02)),
        certain=False,
    )


KIND = Kind(
    code="embedding-init-too-large",
    area="Model",
    summary=(
        "The embeddings start far too large, so the first predictions are wild and the run is "
        "spent on shrinking them instead of learning."
    ),
    test=(
        "A trainable embedding starts with a spread near 1, and the first loss is over twice that "
        "of guessing. The mend must then gain much."
    ),
    mend="`init-embeddings`",
    check=check,
)
