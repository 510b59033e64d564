import pytest
import torch

from nbpatch.model.errors import Refusal
from nbpatch.validate.live_kernel import check_room_on_gpu, require_room
from tests.gpu import needs_gpu

GIB = 2**30


def test_a_second_run_needs_as_much_as_the_first_took():
    require_room(peak=4 * GIB, free=10 * GIB)
    with pytest.raises(Refusal, match=r"(?s)9\.0 GiB, and 5\.0 GiB are free.*%%nbpatch watch"):
        require_room(peak=9 * GIB, free=5 * GIB)


@needs_gpu
def test_a_kernel_that_fills_most_of_the_gpu_leaves_no_room():
    held = torch.empty(int(torch.cuda.mem_get_info()[0] * 0.6), dtype=torch.uint8, device="cuda")
    try:
        check_room_on_gpu("cpu")
        with pytest.raises(Refusal, match="would not fit"):
            check_room_on_gpu("auto")
    finally:
        del held
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
