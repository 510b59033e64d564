"""`%%nbpatch watch` in a real kernel, which these tests share."""

import pytest

from nbpatch.magics.live_record import KEPT_STEPS, MOST_POINTS, Curve
from nbpatch.validate.results import StepRecord
from tests.magics.kernel import start_kernel

WATCH = "%%nbpatch watch\n"
SETUP = """\
import random, torch
import torch.nn.functional as F
from torch import nn
torch.manual_seed(0)
random.seed(0)
X = torch.randn(320, 8)
y = X[:, :3].argmax(1)
loader = torch.utils.data.DataLoader(list(zip(X, y)), batch_size=16, shuffle=True)
model = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.1))
model.append(nn.Linear(16, 3))
opt = torch.optim.AdamW(model.parameters(), lr=0.02)
schedule = torch.optim.lr_scheduler.LinearLR(opt, 1.0, 0.5, 60)
def train_step(x, target):
    opt.zero_grad()
    F.cross_entropy(model(x), target).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 5.0)
    opt.step()
    schedule.step()"""
LOOP = "for epoch in range(3):\n    for x, target in loader:\n        train_step(x, target)"
STATE = "[v.tolist() for v in model.state_dict().values()], torch.rand(1).item(), random.random()"
# Every function and hook of the parts of torch that a probe has reason to touch.
FUNCTIONS = """\
def functions():
    import sys
    modules = [m for n, m in list(sys.modules.items()) if n == "torch" or n.startswith(
        ("torch.optim", "torch.nn", "torch.autograd", "torch.amp", "torch.utils.data", "torch.cuda")
    )]
    classes = [v for m in modules for v in vars(m).values() if type(v) is type]
    found = {(id(o), k): v for o in (*modules, *classes, opt) for k, v in vars(o).items()
             if type(v).__name__ in ("function", "builtin_function_or_method")}
    hooks = [len(v) for m in modules for k, v in vars(m).items() if k.startswith("_global_")
             and isinstance(v, dict)]
    return found, hooks, torch._C._len_torch_function_stack(), list(sys.meta_path)"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("watch")


@pytest.fixture(scope="module")
def shared_kernel(folder):
    with start_kernel(folder) as kernel:
        kernel.run("%load_ext nbpatch")
        kernel.run(FUNCTIONS)
        yield kernel


@pytest.fixture
def kernel(shared_kernel):
    shared_kernel.run(SETUP)
    return shared_kernel


def test_a_watched_cell_trains_bit_for_bit_as_usual_and_is_drawn_as_it_goes(kernel, folder):
    kernel.run(LOOP)
    plain = kernel.value(f"hash(repr(({STATE})))")
    kernel.run(SETUP)
    shown = kernel.run(f"{WATCH}{LOOP}\ntorch.save(model.state_dict(), 'w.pt')\nepoch + 40")

    assert kernel.value(f"hash(repr(({STATE})))") == plain
    assert (folder / "w.pt").exists()
    assert "Step 60: loss" in shown.text and "No cause" in shown.text
    assert "could not be watched" not in shown.text and shown.text.endswith("42")
    assert shown.html.count("<polyline") == 3
    assert any("Step 1:" in html for html in shown.updates)


@pytest.mark.parametrize(
    ("ending", "error"),
    [("", ""), ("1 / 0", "ZeroDivisionError"), ("raise KeyboardInterrupt", "KeyboardInterrupt")],
)
def test_torch_is_left_as_it_was(kernel, ending, error):
    kernel.run(f"{WATCH}{LOOP}")  # torch imports some of its parts at their first use
    kernel.run("before = functions()")
    shown = kernel.run(f"{WATCH}{LOOP}\n{ending}")
    assert shown.error.partition(":")[0] == error
    assert "Step 60" in shown.text
    assert kernel.value("functions() == before") == "True"


def test_a_cause_in_an_earlier_cell_is_named_while_the_run_goes_on(kernel):
    kernel.run(SETUP.replace("model(x),", "model(x).softmax(1),").replace("0.02", "1e-4"))
    count = int(kernel.value("len(In) - 1"))
    endless = "while True:\n    for x, target in loader:\n        train_step(x, target)"
    seen = []

    def stop_once_named(html):
        if "softmax-before-cross-entropy" in html and not seen:
            seen.append(html)
            kernel.interrupt()

    shown = kernel.run(WATCH + endless, on_html=stop_once_named)
    assert f"In [{count}], line 15" in seen[0]
    assert shown.error.startswith("KeyboardInterrupt")


def test_a_fault_is_named_with_its_line_even_if_the_run_learns(kernel):
    step = "F.cross_entropy(model(x), target).backward(); opt.step(); schedule.step()"
    shown = kernel.run(WATCH + "\n" + LOOP.replace("train_step(x, target)", step))
    assert "gradients-not-cleared: Line 5" in shown.text


@pytest.mark.matrix
def test_memory_does_not_grow_with_the_run(kernel):
    steps = 6 * KEPT_STEPS
    cell = f"""import gc
counts = []
for n in range({2 * steps} + 1):
    train_step(X[:16], y[:16])
    if n and n % {steps} == 0:
        gc.collect()
        counts.append(len(gc.get_objects()))"""
    assert not kernel.run(WATCH + cell).error
    assert int(kernel.value("counts[1] - counts[0]")) < steps / 3


def test_a_curve_keeps_few_points_and_their_means():
    curve = Curve()
    for step in range(1, 2**13 + 1):
        curve.add(StepRecord(step, float(step), (0.1,), 1.0))
    assert MOST_POINTS / 2 <= len(curve.points) < MOST_POINTS
    assert [(point.step, point.loss) for point in curve.points[:2]] == [(32, 16.5), (64, 48.5)]
    assert curve.points[-1].step == 2**13
