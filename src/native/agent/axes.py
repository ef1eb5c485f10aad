"""Finds a watched program's iterations: markers, optimizer steps, calls of the outermost module.

Each kind is an axis with its own samples, and the driver chooses among them.
"""

from __future__ import annotations

import functools
import sys
from _weakref import ref
from typing import Any, Callable

from .counter import native
from .driver import guarded, post
from .gpus import Gpus

# `Axis` in Rust.
MODULE, OPTIMIZER, MARKER = 1, 2, 3
# As in `startup.h`.
MIN_LOOP_ITERATIONS = 8
# The leader is replaced after it has missed this many turns.
PATIENCE = 32

Reference = Callable[[], object]


def _nobody() -> None:
    return None


class Leader:
    """Of several optimizers or modules that take turns, the one whose turn ends an iteration."""

    def __init__(self, axis: int) -> None:
        self.axis = axis
        self.current: Reference = _nobody
        # The one that came after a long run of the leader's alone, and the leader that it replaced.
        self.successor: Reference = _nobody
        self.former: Reference = _nobody
        self.turns = self.streak = self.missed = 0
        self.patience = PATIENCE

    def claims(self, candidate: object, outranks: bool = False) -> int:
        """The iterations that end here: 2 where its turn before has proved to be one too."""
        current, ended = self.current(), 1
        if candidate is not current:
            self.missed += 1
            # Two turns in a row after such a run begin a new phase, as the next fold does.
            if self.missed == 2 and candidate is self.successor() and not outranks:
                self.former, ended = self.current, 2
            elif candidate is self.former():
                self.former = _nobody
            elif current is not None and not outranks and self.missed < self.patience:
                is_next = self.streak >= MIN_LOOP_ITERATIONS
                self.successor, self.streak = ref(candidate) if is_next else _nobody, 0
                return 0
            if self.turns >= MIN_LOOP_ITERATIONS and not outranks:
                post("Trial", [self.axis, native.tl_begin_trial(self.axis)])
            # One that was used once and kept: they are made anew for each iteration.
            self.patience = 1 if self.turns == 1 and not outranks else PATIENCE
            self.current, self.turns, self.streak = ref(candidate), 0, 0
        self.turns, self.streak, self.missed = self.turns + ended, self.streak + ended, 0
        if self.turns > 1:
            self.patience = PATIENCE
        return ended


class Axes:
    def __init__(self) -> None:
        self.tick = native.tl_ticker()
        self.count_optimizer = guarded(self.after_step)
        self.count_module = guarded(self.before_forward)
        self.module_hook: Any = None
        self.modules: Any = None
        self.gpus: Gpus | None = None
        self.start_over()

    def start_over(self) -> None:
        self.optimizer, self.module = Leader(OPTIMIZER), Leader(MODULE)
        self.leader_has_parameters = False

    def forget(self) -> None:
        """In a forked process."""
        self.start_over()
        if self.gpus:
            self.gpus.forget()

    def hook_modules(self) -> None:
        if self.modules and not self.module_hook:
            self.module_hook = self.modules.register_module_forward_pre_hook(self.on_module)

    def unhook_modules(self) -> None:
        if self.module_hook:
            self.module_hook = self.module_hook.remove()

    def hook(self, torch: Any) -> None:
        self.is_compiling = _compiling_test(torch)
        self.call_code = torch.nn.Module._call_impl.__code__
        self.worker_info = torch.utils.data.get_worker_info
        self.tracing_state = torch._C._get_tracing_state
        self.modules = torch.nn.modules.module
        if not native.tl_is_idle():
            self.hook_modules()
        sys.modules["warnings"].filterwarnings(
            "ignore", "Using `torch.compile.module.` when there are global hooks"
        )
        optimizers = sys.modules["torch.optim.optimizer"]
        if hasattr(optimizers, "register_optimizer_step_post_hook"):
            optimizers.register_optimizer_step_post_hook(self.on_optimizer)
        else:
            self.wrap_steps(optimizers.Optimizer)

    def wrap_steps(self, base: Any) -> None:
        """Before 2.0 there are no hooks, but this is where each class's `step` gets wrapped."""
        wrap_for_profile = base._hook_for_profile

        def wrap(optimizer: Any) -> None:
            step = type(optimizer).step
            wrap_for_profile(optimizer)
            profiled = type(optimizer).step
            if profiled is step:
                return

            def step_and_tell(optimizer: Any, *arguments: Any, **keywords: Any) -> Any:
                result = profiled(optimizer, *arguments, **keywords)
                self.on_optimizer(optimizer)
                return result

            # A copy is not known as the agent's code, under which nothing would be counted.
            step_and_tell.__code__ = step_and_tell.__code__.replace()
            type(optimizer).step = functools.wraps(profiled)(step_and_tell)

        base._hook_for_profile = wrap

    # `torch.compile` traces these two, so they must be plain Python.
    def on_optimizer(self, optimizer: object, *_arguments: object) -> None:
        if not self.is_compiling():
            self.count_optimizer(optimizer)

    def on_module(self, module: object, _inputs: object) -> None:
        if not self.is_compiling():
            self.count_module(module)

    def after_step(self, optimizer: object) -> None:
        if native.tl_is_idle():
            return
        for _ in range(self.optimizer.claims(optimizer)):
            self.tick(OPTIMIZER)

    def before_forward(self, module: object) -> None:
        # `torch.jit.trace` calls its module twice more than it runs it.
        if self.tracing_state() or module is not self.module.current() and not self.is_outermost():
            return
        # Losses and a loader's transforms are modules too.
        outranks = False
        if module is not self.module.current():
            has_parameters = _has_parameters(module)
            if self.worker_info() or has_parameters < self.leader_has_parameters:
                return
            outranks = has_parameters > self.leader_has_parameters
            self.leader_has_parameters = has_parameters
        for _ in range(self.module.claims(module, outranks)):
            self.tick(MODULE)

    def is_outermost(self) -> bool:
        frame, calls = sys._getframe(2), 0
        while calls < 2 and frame:
            calls += frame.f_code is self.call_code
            frame = frame.f_back  # type: ignore[assignment]
        return calls < 2

    def on_iteration(self, axis: int, is_loop: int) -> None:
        """The counter calls it once an axis has become a loop, and before that if we ask."""
        if self.gpus:
            self.gpus.before_sample()
        if is_loop and axis > MODULE:
            self.unhook_modules()


def _has_parameters(module: object) -> bool:
    """`parameters()` may be the program's own code."""
    pending, seen = [module], set()
    while pending:
        if (module := pending.pop()) is not None and id(module) not in seen:
            seen.add(id(module))
            state = object.__getattribute__(module, "__dict__")
            if any(value is not None for _, value in state.get("_parameters", {}).items()):
                return True
            pending += [child for _, child in state.get("_modules", {}).items()]
    return False


def _compiling_test(torch: Any) -> Callable[[], bool]:
    """Under `torch.compile` our hooks are traced, and must come out empty."""
    places = [
        (getattr(torch, "compiler", None), "is_dynamo_compiling"),
        (torch._utils, "is_compiling"),
    ]
    return next((getattr(*place) for place in places if hasattr(*place)), lambda: False)
