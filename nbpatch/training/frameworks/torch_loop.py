"""Hand-written PyTorch loops."""

from __future__ import annotations

from functools import cached_property

from nbpatch.analysis.codegen import CodeWriter
from nbpatch.analysis.loops import unwrap
from nbpatch.analysis.moments import Frame
from nbpatch.analysis.values import Call, Const, NewLiteral, Value, as_call, as_op
from nbpatch.model.errors import Refusal
from nbpatch.model.problem import Note
from nbpatch.training.clipping import Clipping
from nbpatch.training.editor import Editor
from nbpatch.training.length import Measure, Open
from nbpatch.training.loop import Track, Update, fresh
from nbpatch.training.loss import Loss
from nbpatch.training.optimized import OptimizedRun
from nbpatch.training.optimizer import Optimizer
from nbpatch.training.program import Program
from nbpatch.training.rate.goal import Request
from nbpatch.training.rate.install import LoopHost
from nbpatch.training.rate.schedule import Schedule
from nbpatch.training.run import Run
from nbpatch.training.setting import Setting, absent, found, traced, unknown


class LoopRun(OptimizedRun):
    """The optimizers that are stepped in one loop."""

    def __init__(self, program: Program, tracks: list[Track]) -> None:
        super().__init__(program, tracks[0].start)
        self.tracks = tracks
        self.backwards = [
            call
            for call in program.calls("backward")
            if call.moment.live and any(track.during(call.moment) for track in tracks)
        ]
        helpers = (as_call(call.receiver) for call in self.backwards)
        self.accelerator = next(
            (each for each in helpers if each and each.short_name == "Accelerator"), None
        )
        self.framework = "accelerate" if self.accelerator else "torch"

    @cached_property
    def hosts(self) -> list[LoopHost]:
        return [LoopHost(self.program, track) for track in self.tracks]

    @property
    def schedules(self) -> list[Schedule]:
        return [host.schedule for host in self.hosts]

    @property
    def optimizers(self) -> list[Optimizer]:
        return [track.optimizer for track in self.tracks]

    @property
    def is_range_test(self) -> bool:
        """A sweep over rates, to choose one for the run that follows."""
        return any(part.curve and part.curve.is_sweep for part in self.schedules[0].parts)

    @cached_property
    def clipping(self) -> Clipping:
        return Clipping(self.program, self.tracks)

    @property
    def losses(self) -> list[Value]:
        """What is backpropagated."""
        by_helper = [
            call for call in self.backwards if call.args and (call.name or self.accelerator)
        ]
        results = [call.args[0] if call in by_helper else call.receiver for call in self.backwards]
        return [result for result in results if result]

    @cached_property
    def loss(self) -> Loss:
        return Loss(self.program, self.losses, self.moment.time)

    def roles(self) -> dict[str, list[Value]]:
        main = self.tracks[0].main
        loader = self.hosts[0].loader
        return super().roles() | {
            "scaler": [each.scaler for track in self.tracks for each in track.sites if each.scaler],
            "loss": [_unscaled(loss) for loss in self.losses],
            "loader": [loader.call] if loader else [unwrap(main.moment.loops[-1].value)],
        }

    def read_max_grad_norm(self) -> Setting:
        return self.clipping.setting()

    def change_max_grad_norm(self, new: NewLiteral, editor: Editor) -> None:
        self.clipping.change(new, editor)

    def read_total_steps(self) -> Setting:
        try:
            length = self.hosts[0].length(Request())
        except Refusal as refusal:
            return unknown(str(refusal).split("\n")[1].rstrip("."), self.place)
        if (steps := self.program.sizes.number(length.steps)) is not None:
            return found(int(steps), self.place, length.source)
        formula = CodeWriter(self.moment, literals=True).code(length.steps)
        return unknown(f"it is {formula}" if formula else "it depends on the data", self.place)

    def read_batch_size(self) -> Setting:
        loader = self.hosts[0].loader
        if not loader or "batch_sampler" in loader.call.keywords:
            return unknown("the batches come from no DataLoader's batch_size", self.place)
        return traced([loader.batch_size])

    def read_accumulation(self) -> Setting:
        track = self.tracks[0]
        if window := track.window(track.main.moment):
            return traced([window.size])
        outer = track.loops(track.main.moment)
        for backward in self.backwards:
            loops = track.loops(backward.moment)
            if len(loops) > len(outer) and loops[: len(outer)] == outer:
                return self._count(loops[-1])
        return absent()

    def change_accumulation(self, new: NewLiteral, editor: Editor) -> None:
        setting = self.setting("accumulation")
        if setting.status == "absent":
            if new.number != 1:
                raise Refusal(
                    f"the loop does not accumulate gradients.\n{self.place}: it steps on every "
                    "batch.\nAdd accumulation with the grad-accumulation recipe."
                )
            return
        self.replace_values("accumulation", new, editor)
        # The loss is divided by the same number, which may be written out a second time.
        for part in self.loss.parts:
            divisor = division.operands[1] if (division := as_op(part, "Div")) else None
            if isinstance(divisor, Const) and divisor.number == setting.value != new.number:
                editor.replace(divisor, new.text)

    def read_epochs(self) -> Setting:
        track = self.tracks[0]
        loops = track.loops(track.main.moment)
        if len(loops) < 2 or len(track.phases) > 1:
            reason = (
                "several loops share the optimizer" if track.phases[1:] else "the loop counts steps"
            )
            return absent(reason, self.place) if len(loops) < 2 else unknown(reason, self.place)
        return self._count(loops[0])

    def change_epochs(self, new: NewLiteral, editor: Editor) -> None:
        setting, track = self.setting("epochs"), self.tracks[0]
        numbers = as_op(unwrap(track.loops(track.main.moment)[0].value), "range")
        if numbers and setting.status == "found" and setting.place is None:  # range(1, 11)
            start, stop, _ = numbers.operands
            end = new.known + fresh(start).known
            new = NewLiteral(end, str(end))
            if stop.number != end:
                editor.set(stop, new, everything_follows=True)
        else:
            self.replace_values("epochs", new, editor)

    def _count(self, loop: Frame) -> Setting:
        try:
            return traced([Measure(self.program, self.tracks[0]).turns(loop)])
        except Open as unbounded:
            return unknown(unbounded.reason, unbounded.place)

    def read_precision(self) -> Setting:
        mixed = self.accelerator.keywords.get("mixed_precision") if self.accelerator else None
        return traced([mixed]) if mixed and mixed.known != "no" else self.loss.precision()

    def notes(self) -> list[Note]:
        flaws = self.clipping.flaws().items()
        return super().notes() + [
            Note(f"this {flaw}", clip.place, "clip-grad-norm") for clip, flaw in flaws
        ]


def _unscaled(loss: Value) -> Value:
    scaled = loss.root
    return (
        scaled.args[0]
        if isinstance(scaled, Call) and scaled.short_name == "scale" and scaled.args
        else loss
    )


def find_runs(program: Program) -> list[Run]:
    groups: list[list[Track]] = []
    for track in _tracks(program):
        outermost = {track.loops(update.moment)[0] for update in track.phases}
        same_loop = (
            group
            for group in groups
            if any(outermost.intersection(each.main.moment.path) for each in group)
        )
        if group := next(same_loop, None):
            group.append(track)
        else:
            groups.append([track])
    runs = [LoopRun(program, tracks) for tracks in groups]
    # A loop with no backward pass only plots a schedule.
    runs = [run for run in runs if run.backwards]
    return [run for run in runs if len(runs) == 1 or not run.is_range_test]


def _tracks(program: Program) -> list[Track]:
    tracks: dict[Optimizer, Track] = {}
    owns = program.library.optimizers_in
    for call in program.calls("step", "optimizer_step"):
        given = call.argument("optimizer", 0)
        if call.receiver and owns(call.receiver) and call.short_name == "step":
            update = Update(call, call.receiver)
        elif given and owns(given):
            update = Update(call, given, call.receiver if call.short_name == "step" else None)
        else:
            continue
        for optimizer in owns(update.optimizer):
            tracks.setdefault(optimizer, Track(optimizer)).updates.append(update)
    return [track for track in tracks.values() if track.live]
