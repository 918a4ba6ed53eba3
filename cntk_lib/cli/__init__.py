"""The ``cntk-lib`` command. `parser` has its options, and each command has a module."""

import contextlib
import pkgutil
import signal
import sys
from collections.abc import Iterator, Sequence

from cntk_lib.cli.parser import command_line
from cntk_lib.cli.text import printable


def main(arguments: Sequence[str] | None = None) -> int:
    options = command_line().parse_args(arguments)
    try:
        # Imported only now, so that --help does not wait for torch.
        from cntk_lib.core import memory, policy

        with (
            _unwinding_when_terminated(),
            memory.guarded(),
            policy.using(options.memory, options.fused),
        ):
            pkgutil.resolve_name(f"cntk_lib.cli.{options.action}")(options)
    except (ValueError, MemoryError, OSError) as error:
        print(f"cntk-lib: {printable(str(error) or 'out of memory')}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


@contextlib.contextmanager
def _unwinding_when_terminated() -> Iterator[None]:
    """Treat SIGTERM, as from timeout or SLURM, like Ctrl-C, so that no unfinished file stays."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(ValueError):  # only the main thread gets signals
            before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, before or signal.SIG_DFL)
        yield
