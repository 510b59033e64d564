from nbpatch.engine.inspect import inspect_document
from nbpatch.transfer.compare import ROWS, compare_runs
from tests.transfer.experiments import LOOP, PLAIN, experiment

GROUPS = '[{"params": model[0].parameters(), "lr": 0.001}, {"params": model[2].parameters()}]'


def verdicts(first, second):
    runs = (inspect_document(each, curves=True).runs[0] for each in (first, second))
    return {row.name: row.verdict for row in compare_runs(*runs, ROWS) if row.verdict != "same"}


def test_names_and_spelling_make_no_difference():
    other = experiment(LOOP, "RATE", "peak", "2e-3", "0.002", "net", "body", "RAMP", "w")
    assert verdicts(experiment(LOOP), other) == {}


def test_each_changed_setting_is_a_difference():
    other = experiment(LOOP, "2e-3", "1e-3", "AdamW", "Adam", ", label_smoothing=0.1", "")
    expected = dict.fromkeys(("optimizer", "lr", "label_smoothing"), "different")
    assert verdicts(experiment(LOOP), other) == expected


def test_an_unknown_value_is_neither_same_nor_different():
    other = experiment(LOOP, "net.parameters(), 0.5", "net.parameters(), float(input())")
    assert verdicts(experiment(LOOP), other) == {"max_grad_norm": "unknown"}


def test_groups_differ_apart_from_the_peak():
    found = verdicts(experiment(PLAIN), experiment(PLAIN, "model.parameters()", GROUPS))
    assert ("lr" in found, found["lr_groups"]) == (False, "different")


def test_schedules_of_one_kind_are_told_apart_by_their_curves():
    def stepped(gamma):
        schedule = f"lr=0.01)\ndecay = torch.optim.lr_scheduler.StepLR(optimizer, 5, {gamma})"
        step = "optimizer.step()"
        return experiment(PLAIN, "lr=0.01)", schedule, step, f"{step}\n    decay.step()")

    assert verdicts(stepped(0.5), stepped(0.1))["schedule"] == "different"
    assert "schedule" not in verdicts(stepped(0.5), stepped(0.5))
