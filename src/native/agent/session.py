"""One variant of a scenario, run as a script would be."""

from __future__ import annotations

import ast
import functools
import gc
import linecache
import math
import random
import re
import sys
from types import CodeType, ModuleType, TracebackType
from typing import Any

import torch

from . import _outputs, lines
from .batch import Batch

# torch imports NumPy where there is one.
numpy_random: Any = getattr(sys.modules.get("numpy"), "random", None)


class Session:
    def __init__(self, job: dict[str, Any]) -> None:
        self.job = job
        # Under this name a scenario's classes can be pickled.
        self.module = sys.modules["__main__"] = ModuleType("__main__")
        self.variables = vars(self.module)
        self._lines_in_file: dict[str, list[int]] = {}
        self.setup_code = self._compile("setup")
        self.step_code = self._compile("step")
        self.step_keeping_result = compile(job["step_keeping_result"], "<step>", "exec", 0, True)

    def _compile(self, part: str) -> CodeType:
        name, text = f"<{part}>", self.job[part]["text"]
        self._lines_in_file[name] = self.job[part]["lines"]
        # For warnings, and for `torch.jit.script`, which reads source.
        linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
        return compile(text, name, "exec", dont_inherit=True)

    def line_in_file(self, name: str, line: int | None) -> int:
        """0 for code that is not the scenario's."""
        known = self._lines_in_file.get(name)
        return known[min(max(line or 1, 1), len(known)) - 1] if known else 0

    def line_of(self, traceback: TracebackType | None) -> int:
        """The innermost one that is the scenario's."""
        line = 0
        while traceback:
            name = traceback.tb_frame.f_code.co_filename
            line = self.line_in_file(name, traceback.tb_lineno) or line
            traceback = traceback.tb_next
        return line

    def line_that_stores(self, path: str) -> int | None:
        """The first that assigns to the last name on a holder's path, or to an item of it, and
        that a step can run."""
        name = [path, *re.findall(r"(?:^|\.)(\w+)", path.replace(".grad_fn", ""))][-1]
        definitions = ast.walk(ast.parse(self.job["setup"]["text"]))
        functions = [
            f for f in definitions if isinstance(f, ast.FunctionDef) and f.name != "__init__"
        ]
        step = ast.parse(self.job["step"]["text"])
        for part, tree in [("<step>", step), *(("<setup>", function) for function in functions)]:
            for node in ast.walk(tree):
                if isinstance(getattr(node, "ctx", None), ast.Store):
                    target = node.value if isinstance(node, ast.Subscript) else node
                    if name in (getattr(target, "id", None), getattr(target, "attr", None)):
                        return self.line_in_file(part, getattr(node, "lineno", None))
        return None

    def register_lines(self) -> None:
        for code in (self.setup_code, self.step_code):
            name = code.co_filename
            lines.register(code, 0, lambda line, name=name: self.line_in_file(name, line))  # type: ignore[misc]

    def drop_variables(self) -> None:
        self.variables.clear()
        gc.unfreeze()
        gc.collect()

    def set_up(self) -> None:
        """Called again, it starts the scenario over."""
        job = self.job
        if "i" in self.variables:
            self.drop_variables()
            gc.enable()
            torch.set_grad_enabled(True)
            torch.set_default_dtype(torch.float32)
        self.variables.update(
            __name__="__main__",
            torch=torch,
            nn=torch.nn,
            F=torch.nn.functional,
            Batch=Batch,
            random=random,
            math=math,
            gc=gc,
            device=torch.device(job["device"]),
            i=0,
        )
        exec(job["params"], self.variables)
        torch.set_num_threads(job["threads"])
        torch.manual_seed(job["seed"])
        random.seed(job["seed"])
        if numpy_random:
            numpy_random.seed(job["seed"] % 2**32)
        exec(self.setup_code, self.variables)

    def step(self, iteration: int) -> None:
        self.variables["i"] = iteration
        exec(self.step_code, self.variables)

    def describe(self, path: str, blocks: int) -> list[Any]:
        """Nothing if it is not set, or cannot be read."""
        variable, *attributes = path.split(".")
        try:
            value = functools.reduce(getattr, attributes, self.variables[variable])
            return _outputs.describe(path, value, blocks)
        except Exception:
            return []
