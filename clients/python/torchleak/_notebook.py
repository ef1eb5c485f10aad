"""The cell magic `%%torchleak`."""

from __future__ import annotations

import argparse
import ast
import shlex
import sys
from typing import Any, Callable

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring
from IPython.display import Image, display
from IPython.utils.capture import capture_output

from . import _measure


def how_to_start() -> str:
    why = "torchleak counts memory from a process's start, and this one began without it."
    if "ipykernel" not in sys.modules:
        return f"{why} Start IPython with `torchleak watch --on-request -- ipython`."
    return (
        f"{why} Run `{shlex.quote(sys.executable)} -m torchleak.kernel` once, and then change "
        'this notebook\'s kernel to "Python (torchleak)".'
    )


def register(shell: Any) -> None:
    @magic_arguments("%torchleak")
    @argument("--repeat", action="store_true", help="repeat the cell until its verdict is settled")
    @argument("--budget", help="with --repeat, for at most this long, such as 1m")
    @argument("--out", metavar="DIR", help="the folder for the results, in place of results/")
    @no_var_expand
    def torchleak(line: str, cell: str) -> object:
        """Runs this cell, and says whether it leaks, from which line, and into which variable."""
        options = parse_argstring(torchleak, line)
        if not _measure.service():
            raise UsageError(how_to_start())
        number = len(shell.history_manager.input_hist_raw) - 1
        return _run(_compile(shell, cell, number), f"cell-{number}", options)

    shell.register_magic_function(torchleak, "cell")


def _compile(shell: Any, cell: str, number: int) -> Callable[[], object]:
    # With the magic's own line, so that lines have the numbers that the notebook shows.
    text = f"# %%torchleak\n{cell}"
    source = shell.transform_cell(text)
    path = shell.compile.cache(source, number, text)
    statements = shell.transform_ast(shell.compile.ast_parse(source, path)).body
    shows = statements and isinstance(statements[-1], ast.Expr)
    last = shell.compile(ast.Expression(statements.pop().value), path, "eval") if shows else None
    body = shell.compile(ast.Module(statements, []), path, "exec")

    def run() -> object:
        exec(body, shell.user_global_ns, shell.user_ns)
        return last and eval(last, shell.user_global_ns, shell.user_ns)

    return run


def _run(cell: Callable[[], object], name: str, options: argparse.Namespace) -> object:
    flags = [f"--out={shlex.split(options.out)[0]}"] if options.out else []
    if options.repeat:
        flags += _measure.flags_for(budget=options.budget)
        _show(_measure.repeat(lambda: _quietly(cell), name, flags, {}))
        return None
    driver, failure = _measure.service(), None
    driver.begin(name, flags, None)
    try:
        return cell()
    except Exception as error:
        failure = f"raised {type(error).__name__}"
        raise
    finally:
        _show(driver.end(failure))


def _quietly(cell: Callable[[], object]) -> None:
    """The notebook would keep the output of each repeat."""
    with capture_output():
        cell()


def _show(answer: _measure.Answer) -> None:
    print(answer["text"], flush=True)
    if "ipykernel" in sys.modules:
        display(*(Image(filename=path, width=760) for path in answer["pictures"]))
