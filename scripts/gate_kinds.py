"""The regressions that calibrate_gate.py plants, and the clean changes that it tries too."""

from dataclasses import dataclass, field

Files = dict[str, str]


@dataclass(frozen=True)
class Change:
    """The states of a project, oldest first. Each holds the files that differ from the last."""

    states: list[Files]
    # The metric that must regress. None for a clean change.
    metric: str | None = None
    # One for each state. "plain" and "marked" are one libtorch under two version numbers.
    builds: list[str] = field(default_factory=list)
    # Otherwise the earlier state is gone, and only its recording is left.
    is_committed: bool = True
    is_command: bool = False


def scenario(step: str, setup: str = "", more: str = "") -> Files:
    setup = f"x, kept = torch.rand(128, 128), []\n{setup}"
    code = f"setup = '''\n{setup}\n'''\nstep = '''\n{step}\n'''"
    return {"case.toml": f"iterations = 100\n{more}\n{code}\n"}


def products(count: object) -> str:
    return f"for _ in range({count}):\n    x @ x\n"


def edit(metric: str, before: str, after: str, more: str = "") -> Change:
    """Of a step, which does some steady work besides."""
    return Change([scenario(products(10) + step, more=more) for step in (before, after)], metric)


def slower(*counts: object) -> Change:
    return Change([scenario(products(count)) for count in counts], "time")


def module(count: int, remark: str = "") -> Files:
    body = products(count).replace("\n", "\n    ")
    return {"model.py": f"# {remark}\ndef forward(x):\n    {body}return x\n"}


USES_MODULE = scenario("forward(x)", "from model import forward")
TRAINS = {
    "train.py": """import torch
from model import forward
w = torch.rand(128, 128, requires_grad=True)
optimizer = torch.optim.SGD([w], lr=0.01)
for _ in range(200):
    optimizer.zero_grad()
    forward(w).sum().backward()
    optimizer.step()
"""
}
IS_MARKED = "torch.__version__.endswith('.99')"
KEEP = "kept.append(torch.ones({}))"

PLANTED = {
    "a fifth more work": slower(20, 24),
    "ten times the work": slower(10, 100),
    "four steps of 4% each": slower(25, 26, 27, 28, 29),
    "a stall in every 50th step": slower(10, "500 if i % 50 == 49 else 10"),
    "a slow last fifth": slower(10, "30 if i >= 80 else 10"),
    "a slow first call": slower(10, "10 if i else 10000"),
    "a slower module": Change([USES_MODULE | module(10), module(15)], "time"),
    "a slower module, not in git": Change(
        [USES_MODULE | module(10), module(50)], "time", is_committed=False
    ),
    "a slower command": Change([TRAINS | module(10), module(20)], "time", is_command=True),
    "a slower libtorch at the same path": Change(
        [scenario(products(f"30 if {IS_MARKED} else 10")), {}], "time", ["plain", "marked"]
    ),
    "a leak of tensors": edit("leak", "pass", KEEP.format(4)),
    "a leak of objects": edit("leak", "pass", "kept.append(str(i) * 8)"),
    "a known leak, twice as fast": edit(
        "leak", KEEP.format(256), KEEP.format(512), "expect.verdict = 'leak'"
    ),
    "a higher peak": edit("peak", "torch.empty(1000000)", "torch.empty(1300000)"),
    "NaN": edit("output", "y = x * 2", "y = x * 2 * (float('nan') if i == 70 else 1)"),
    "an infinity": edit("output", "y = x / 2", "y = x / 0"),
    "another dtype": edit("output", "y = x[0] * 2", "y = x[0].double() * 2", "outputs = ['y']"),
    "another shape": edit("output", "y = x.sum(0)", "y = x.sum(0, True)", "outputs = ['y']"),
    "a value off by 0.1%": edit("output", "y = x * 2", "y = x * 2.002", "outputs = ['y']"),
    "an exception": edit("runs", "pass", "assert i < 90"),
    "a removed operator": Change(
        [scenario("torch.cholesky(a)", "a = torch.eye(16)"), {}], "runs", ["2.6.0", "2.14.1"]
    ),
}


def clean(setup: str, work: str) -> dict[str, Change]:
    step = f"for _ in range(10):\n    {work}"
    files = scenario(step, setup)
    return {
        "nothing changed": Change([files, {"notes.txt": ""}]),
        "a comment in the scenario": Change([files, scenario(f"{step}  # again", setup)]),
        "the same libtorch, replaced": Change([files, {}], builds=["plain", "marked"]),
    }


CLEAN_IN_PYTHON = {
    "a comment in a module": Change([USES_MODULE | module(10), module(10, "again")]),
    "a comment in a module, not in git": Change(
        [USES_MODULE | module(10), module(10, "again")], is_committed=False
    ),
    "a comment in a command's module": Change(
        [TRAINS | module(10), module(10, "again")], is_command=True
    ),
}
