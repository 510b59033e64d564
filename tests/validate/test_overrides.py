import pytest

from nbpatch.model.errors import NbpatchError
from nbpatch.notebook.files import document_from_sources
from nbpatch.validate.overrides import apply_overrides


def overridden(source, assignment):
    name, _, value = assignment.partition("=")
    return apply_overrides(document_from_sources([source]), [(name, value)]).cells[0].source


@pytest.mark.parametrize(
    ("before", "assignment", "after"),
    [
        ("é = 1; N: int = 64  # big", "N=2", "é = 1; N: int = 2  # big"),
        ("%%time\nN, B = 64, 32", "B=2", "%%time\nN, B = 64, 2"),
        ("n = 9\nLoader(n=n)\ndef f(n=3): n = 4", "n=2", "n = 2\nLoader(n=n)\ndef f(n=3): n = 4"),
        ("if big:\n  n = 9\nelse:\n  n = 8", "n=2", "if big:\n  n = 2\nelse:\n  n = 2"),
        ("class C:\n  n = 9\ncfg = C(n=8)", "n=2", "class C:\n  n = 2\ncfg = C(n=2)"),
        ("class C:\n  n = 9\ncfg = C()", "cfg.n=2", "class C:\n  n = 2\ncfg = C()"),
        ("a = {'n': 9}\nb = dict(n=9)", "b.n=2", "a = {'n': 9}\nb = dict(n=2)"),
        ("cfg['n'] = 9", "n=2", "cfg['n'] = 2"),
        ("def f(n=9): pass", "n=2", "def f(n=2): pass"),
        ("p.add_argument('--a-b', default=9)", "a_b=2", "p.add_argument('--a-b', default=2)"),
        ("sizes = [\n  9,\n]\nx = 1", "sizes=[2]", "sizes = ([2]\n\n)\nx = 1"),
        ("device = 'cuda'", "device=cpu", "device = 'cpu'"),
        ("path = 'a'", "path=data/small.txt", "path = 'data/small.txt'"),
        ("amp = True", "amp=False", "amp = False"),
        ("kind = torch.half", "kind=torch.float32", "kind = torch.float32"),
    ],
)
def test_the_value_is_replaced_where_it_is_given(before, assignment, after):
    assert overridden(before, assignment) == after


def test_a_name_that_is_not_there_is_an_error_with_a_hint():
    with pytest.raises(NbpatchError, match="Did you mean BATCH_SIZE"):
        overridden("BATCH_SIZE = 64", "batch_size=2")
