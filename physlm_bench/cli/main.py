"""The entry point. It imports the commands only once Ctrl-C is taken care of."""

import gc
import os
import signal
import sys
from types import FrameType

_INTERRUPTED = "interrupted; the same command resumes"
_NEW_OBJECTS = 100_000
"""Between two searches for garbage. Items and modules stay, so at Python's 700 a sixth of the time finds none."""


def main(arguments: list[str] | None = None) -> int:
    """Without arguments this is the whole process, and takes charge of its signals."""
    ctrl_c = _CtrlC()
    in_charge = arguments is None and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if arguments is None:
        gc.set_threshold(_NEW_OBJECTS)
    try:
        if in_charge:
            signal.signal(signal.SIGINT, ctrl_c.handle)
            sys.unraisablehook = ctrl_c.handle_swallowed
        from physlm_bench.cli.commands import execute

        status, problem = execute(arguments)
    except BaseException as error:
        if not (ctrl_c.pressed or isinstance(error, KeyboardInterrupt)):
            raise
        status, problem = 1, _INTERRUPTED
    if status and ctrl_c.pressed:  # a library may have made another error of it
        status, problem = 1, _INTERRUPTED
    if in_charge:  # all is done, but Python takes a while to shut down, and waits for threads after a failure
        signal.signal(signal.SIGINT, (lambda *_: os._exit(status)) if status else signal.SIG_IGN)
    if problem:
        print("physlm:", " ".join(problem.splitlines()), file=sys.stderr)
    if arguments is None and "triton" not in sys.modules:  # it would report its frozen objects as leaks
        gc.freeze()  # or Python would search all objects again as it shuts down
    return status


class _CtrlC:
    """Raises KeyboardInterrupt where that works, and elsewhere ends the process at once."""

    pressed = False

    def handle(self, _number: int, frame: FrameType | None) -> None:
        """A library that is being imported may swallow an exception, or abort as torch does."""
        self.pressed = True
        while frame and frame.f_code.co_filename != "<frozen importlib._bootstrap>":
            frame = frame.f_back
        if frame and not getattr(sys.modules.get("physlm_bench.storage"), "OPEN_DRAFTS", None):
            self._leave()
        raise KeyboardInterrupt

    def handle_swallowed(self, unraisable: "sys.UnraisableHookArgs") -> None:
        """Python prints and drops an exception that is raised in a finaliser."""
        if unraisable.exc_type is KeyboardInterrupt:
            self._leave()
        if not self.pressed:
            sys.__unraisablehook__(unraisable)

    def _leave(self) -> None:
        os.write(2, f"physlm: {_INTERRUPTED}\n".encode())
        os._exit(1)
