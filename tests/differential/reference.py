"""Runs snippets in real PyTorch, in this process."""

import ast
import runpy
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from types import FunctionType
from typing import Any

import torch
from compare import parse
from topics import COMMON, PRELUDE, Outcome, Snippet, Topic

_NAMESPACES = {"linalg": "linalg_", "fft": "fft_", "special": "special_", "sparse": "_sparse_"}


def _spelled_operators(snippet: Snippet) -> set[str]:
    """The operator that each attribute in the snippet would stand for."""
    names = set()
    for node in ast.walk(ast.parse(snippet.code)):
        if isinstance(node, ast.Attribute):
            names.add(_NAMESPACES.get(getattr(node.value, "attr", ""), "") + node.attr)
    return names


class _Calls(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Notes the names of the native PyTorch functions that run."""

    def __init__(self) -> None:
        super().__init__()
        self.names: set[str] = set()

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if not isinstance(function, FunctionType):
            self.names.add(function.__name__)
        return function(*args, **(kwargs or {}))


class Reference:
    def __init__(self) -> None:
        warnings.simplefilter("ignore")
        torch.set_num_threads(1)
        self.version = str(torch.__version__)
        # Schemas with no kernel belong to TorchScript alone.
        self._operators = {
            schema.name.removeprefix("aten::")
            for schema in torch._C._jit_get_all_schemas()
            if torch._C._dispatch_has_kernel(f"{schema.name}.{schema.overload_name}".rstrip("."))
        }

    def run(self, topic: Topic) -> list[Outcome]:
        scope: dict[str, Any] = {
            "torch": torch,
            "nn": torch.nn,
            "F": torch.nn.functional,
            "device": torch.device("cpu"),
            "Batch": runpy.run_path(str(PRELUDE / "batch.py"))["Batch"],
        }
        exec(COMMON + topic.shared + "".join(s.code for s in topic.snippets), scope)
        count = topic.name.startswith("ops_")
        return [self._run(scope["evaluate"], scope[s.function], s, count) for s in topic.snippets]

    def _run(
        self, evaluate: Callable[[Any], str], function: Any, snippet: Snippet, count: bool
    ) -> Outcome:
        calls = _Calls()
        try:
            # Calls are recorded only when counting, because that disables some fused kernels.
            with calls if count else nullcontext():
                text = evaluate(function)
        except Exception as error:
            return Outcome(error=f"{type(error).__name__}: {error}")
        # An operator counts only if the snippet names it and it ran.
        operators = self._operators & calls.names & _spelled_operators(snippet)
        return Outcome(parse(text), operators=operators)
