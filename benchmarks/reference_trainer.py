"""Tokens a second of the reference trainer, beside transformers' Trainer.

    python benchmarks/reference_trainer.py [--size large] [--device cuda]

Both train the same model from the same weights on the same batches, with fused AdamW, clipping
and a linear decay. Both take the held-out loss before and after. Trainer is given its best case:
batches made beforehand, and no logging or saving. The two take turns, and each figure is the
median of the rounds. The final losses show that they did the same work.
"""

from __future__ import annotations

import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import islice

import click
import torch
from torch import Tensor, nn
from torch.utils.data import StackDataset
from transformers import PrinterCallback, Trainer, TrainingArguments

from nbpatch.validate.reference.device import choose_device, describe, precision_for
from nbpatch.validate.reference.learner import Learner
from nbpatch.validate.reference.loop import TrainerJob
from nbpatch.validate.reference.model import GPT
from nbpatch.validate.reference.options import SIZES
from nbpatch.validate.reference.runs import train_all
from nbpatch.validate.reference.schedule import build_curve
from nbpatch.validate.reference.settings import TrainerSettings
from nbpatch.validate.reference.tasks import Task, build_task

RATE = 3e-4
# Tokens a second, and the first job's held-out loss.
Measurement = tuple[float, float]


class WithLoss(nn.Module):
    def __init__(self, model: GPT) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"loss": nn.functional.cross_entropy(self.model(input_ids), labels.flatten())}


def ours(task: Task, jobs: Sequence[TrainerJob]) -> Measurement:
    trained = train_all(task, jobs)
    return trained.tokens_per_second, trained.traces[jobs[0]].heldout_loss


def transformers_trainer(task: Task, jobs: Sequence[TrainerJob]) -> Measurement:
    seconds, losses = 0.0, []
    for job in jobs:
        learner = Learner(task, job.settings)
        learner.start(job.seed)
        inputs, targets = zip(*islice(task.batches(job.seed), job.steps), strict=True)
        dataset = StackDataset(input_ids=torch.cat(inputs).cpu(), labels=torch.cat(targets).cpu())
        with tempfile.TemporaryDirectory() as folder:
            arguments = TrainingArguments(
                folder,
                per_device_train_batch_size=task.size.batch,
                max_steps=job.steps,
                bf16=job.settings.precision == "bf16",
                use_cpu=task.device.type == "cpu",
                train_sampling_strategy="sequential",
                logging_strategy="no",
                logging_nan_inf_filter=False,
                save_strategy="no",
                report_to="none",
                disable_tqdm=True,
            )
            trainer = Trainer(
                WithLoss(learner.model),
                arguments,
                train_dataset=dataset,
                optimizers=(learner.optimizers[0], None),
            )
            trainer.remove_callback(PrinterCallback)
            started = time.perf_counter()
            learner.heldout_loss()
            trainer.train()
            losses.append(learner.heldout_loss())
            seconds += time.perf_counter() - started
    return sum(job.steps for job in jobs) * task.size.batch * task.size.seq_len / seconds, losses[0]


def flops_per_token(task: Task) -> float:
    """Forward and backward: the matrix products, and the causal half of attention."""
    model, size = GPT(task.size, task.vocab_size), task.size
    weights = sum(matrix.numel() for matrix in (*model.hidden_matrices(), model.head))
    return 6 * weights + 6 * size.layers * size.width * size.seq_len


@click.command(help=__doc__)
@click.option("--size", type=click.Choice(list(SIZES)), default="small")
@click.option("--device", default="auto")
@click.option("--steps", type=int, help="Steps of each run. The size's own by default.")
@click.option("--rounds", default=3)
@click.option("--peak-tflops", type=float, help="The card's dense bf16 peak, to report a share.")
def main(size: str, device: str, steps: int | None, rounds: int, peak_tflops: float | None) -> None:
    preset, chosen = SIZES[size], choose_device(device)
    task = build_task(preset, None, 0.0, chosen)
    settings = TrainerSettings(
        rates=(RATE,),
        curve=build_curve("linear", warmup_share=0.0, floor=0.0),
        weight_decays=(0.0,),
        max_grad_norm=1.0,
        precision=precision_for("fp32", chosen)[0],
    )
    first = train_all(task, [TrainerJob(settings, 0, steps=5)])
    threads = torch.get_num_threads()
    print(f"{size} on {describe(chosen)}, {settings.precision}, {threads} threads")
    print(f"compiling and capturing: {first.preparing:.1f} s, not counted below", *first.slowdowns)

    contenders: dict[str, Callable[[Task, Sequence[TrainerJob]], Measurement]] = {
        "nbpatch": ours,
        "Trainer": transformers_trainer,
    }
    transformers_trainer(task, [TrainerJob(settings, 0, steps=5)])  # warms it up, as ours was above
    for title, runs in (("one run", 1), ("six runs, as in a before-and-after", 6)):
        jobs = [TrainerJob(settings, seed, steps or preset.steps) for seed in range(runs)]
        results = [[measure(task, jobs) for measure in contenders.values()] for _ in range(rounds)]
        print(title)
        for name, measurements in zip(contenders, zip(*results, strict=True), strict=True):
            speed = statistics.median(speed for speed, _ in measurements)
            line = f"  {name}  {speed:9,.0f} tokens/s  held-out loss {measurements[0][1]:.3f}"
            if peak_tflops:
                line += f"  {speed * flops_per_token(task) / (peak_tflops * 1e12):.0%} of peak"
            print(line)
        ratios = sorted(mine[0] / theirs[0] for mine, theirs in results)
        print(f"  ratio {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})")


if __name__ == "__main__":
    main()
