"""Marks iterations for `torchleak watch`, and tests code for memory leaks.

It also brings the pytest marker `no_leak`, and the notebook magic `%%torchleak`.
"""

from __future__ import annotations

import sys
from typing import Any, Callable

from . import _origin

__all__ = ["assert_no_leak", "step"]


def step() -> None:
    """Ends an iteration. Without `torchleak watch` it does nothing."""
    sys.audit("torchleak.step")


def assert_no_leak(
    function: Callable[[], object],
    *,
    max_growth: int | str | None = None,
    max_peak: int | str | None = None,
    budget: float | str | None = None,
) -> None:
    """Fails if calling `function` again and again makes memory grow without bound.

    Memory can only be counted from a process's start. So `function` is called once here, and the
    test or script **runs a second time** to repeat it. A script may not write files then. Under
    `torchleak watch --on-request`, and in torchleak's notebook kernel, it is repeated in place.

    Args:
        max_growth: the leak that is allowed for each call, in bytes or such as "1KiB".
        max_peak: the most that may be in use at once, beyond what was before the first call.
        budget: how long to repeat it for at most, in seconds or such as "1m". The default is 10 s.

    Raises:
        AssertionError: it leaks, or is over a limit. The message has the line and the variable.
        RuntimeError: torchleak could not tell, and why.
    """
    __tracebackhide__ = True
    from . import _assertion, _measure

    flags = _measure.flags_for(max_growth=max_growth, max_peak=max_peak, budget=budget)
    _assertion.check(function, flags, sys._getframe(1))


def load_ipython_extension(shell: Any) -> None:
    """For `%load_ext torchleak`."""
    from . import _notebook

    _notebook.register(shell)


if _origin.JOB:
    from . import _assertion

    _assertion.skip_other_tests()
