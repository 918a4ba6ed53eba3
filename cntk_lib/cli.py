"""The ``cntk-lib`` command's options. What each command does is in `cntk_lib.commands`."""

import argparse
import contextlib
import pkgutil
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

KERNELS = ("laplace", "gaussian", "ntk", "conv-laplace", "conv-gaussian", "conv-ntk")
_DEVICE = "cpu, cuda or cuda:N; default: CUDA when there is one"
_MEDIAN = "default: the median distance between points"


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        # Imported only now, so that --help does not wait for torch.
        from cntk_lib.compute import memory

        with _unwinding_when_terminated(), memory.guarded():
            pkgutil.resolve_name(f"cntk_lib.commands.{options.action}")(options)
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


def printable(text: str) -> str:
    """One line that cannot steer a terminal, whatever names from a user's files it holds."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"cntk-lib: {printable(message)}; see {self.prog} --help\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="cntk-lib",
        description="Kernels and learning curves: on your own data, or in the book's experiments.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_curve(commands)
    _add_select(commands)
    _add_gram(commands)
    _add_studies(commands)
    return parser


def _add_curve(commands: Any) -> None:
    curve = _on_data(commands, "curve", "measure how fast the error falls, and forecast more data")
    _add_kernel(curve)
    add = curve.add_argument
    add("--ridge", type=float, default=0.0, metavar="R", help="in K + n·R·I; default: 0")
    add("--sizes", type=whole_numbers, metavar="8,16,32", help="default: up to 4096, or all")
    add("--test-size", type=int, metavar="N", help="default: a fifth of the points, at most 1000")
    add("--repeats", type=int, default=8, metavar="N", help="random splits; default: 8")
    add(
        "--target-error",
        type=float,
        metavar="E",
        help="the mean squared error to forecast for; default: half the last one",
    )
    add(
        "--target-misclassified",
        type=float,
        metavar="F",
        help="the same for the fraction of wrong classes",
    )
    _add_learning(curve)


def _add_select(commands: Any) -> None:
    select = _on_data(commands, "select", "rank kernels, bandwidths and ridges by KARE")
    add = select.add_argument
    add(
        "--kernel",
        type=names,
        action="extend",
        metavar="A,B",
        help=f"among {', '.join(KERNELS)}; default: the first three, and conv-laplace on images",
    )
    add(
        "--bandwidth",
        type=numbers,
        metavar="B,B",
        help="for the NTKs, biases; default: the median distance times 1/4, 1/2, 1, 2 and 4",
    )
    add("--ridge", type=numbers, metavar="R,R", help="default: fifty across each spectrum")
    add("--criterion", choices=["kare", "leave-one-out", "log-likelihood"], default="kare")
    add("--sample", type=int, default=2000, metavar="N", help="points to use; default: 2000")
    _add_learning(select)


def _add_gram(commands: Any) -> None:
    gram = _on_data(commands, "gram", "write the Gram matrix as .npy, however large")
    _add_kernel(gram)
    gram.add_argument(
        "--out", type=Path, default=Path("out"), help="a .npy file, or a folder; default: out"
    )


def _on_data(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary.capitalize())
    parser.set_defaults(action=f"{name}:run", task=None)
    add = parser.add_argument
    add("file", type=Path, help="CSV, TSV, .npy, .npz, IDX, or a folder of folders of images")
    add("--target", metavar="COLUMN", help="the labels' column, by name or number, or .npz array")
    add("--labels", type=Path, metavar="FILE", help="the labels, in a file of their own")
    add("--ignore", action="append", default=[], metavar="COLUMN", help="leave out; may repeat")
    add("--decimal", choices=[".", ","], metavar="MARK", help="a table's decimal mark, if in doubt")
    add("--shape", type=whole_numbers, metavar="28x28", help="the shape of one point")
    add("--standardise", action="store_true", help="give each column mean 0 and variance 1")
    add("--float32", action="store_true", help="compute the kernel in single precision")
    add("--device", help=_DEVICE)
    add("--json", action="store_true", help="print the numbers as JSON, and nothing else")
    return parser


def _add_kernel(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--kernel",
        type=str.lower,
        default="laplace",
        metavar="NAME",
        help=f"{', '.join(KERNELS)}; conv- averages over all shifts; default: laplace",
    )
    add("--bandwidth", "--bias", type=float, metavar="B", help=f"for the NTKs, the bias; {_MEDIAN}")


def _add_learning(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--task",
        choices=["regression", "classification"],
        help="default: classification for text, or for up to 20 whole numbers",
    )
    add("--seed", type=int, default=0, help="default: 0")
    add("--out", type=Path, default=Path("out"), metavar="DIR", help="default: out")


# argparse quotes these three functions' names in its messages.
def names(text: str) -> list[str]:
    return [name.strip() for name in text.lower().split(",")]


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def whole_numbers(text: str) -> list[int]:
    return [int(part) for part in re.split("[,x×]", text.lower())]


def _add_studies(commands: Any) -> None:
    commands.add_parser("list", help="list the studies").set_defaults(action="studies:list_studies")
    run = commands.add_parser("run", help="run a study; write its numbers and its figure")
    run.set_defaults(action="studies:run")
    run.add_argument("study", help="a name from 'cntk-lib list'")
    run.add_argument(
        "--scale", choices=["quick", "full"], help="default: $CNTK_SCALE, or else quick"
    )
    run.add_argument("--out", type=Path, default=Path("out"), metavar="DIR", help="default: out")
    run.add_argument("--seed", type=int, default=0, help="default: 0")
    run.add_argument("--device", help=_DEVICE)
    run.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change a parameter of the scale, as in --set repeats=10 --set sizes=16,64,256",
    )
    run.add_argument("--dry-run", action="store_true", help="only estimate time and memory")
    run.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers")
    fetch = commands.add_parser("fetch", help="download a data set")
    fetch.set_defaults(action="studies:fetch")
    fetch.add_argument("data", choices=["mnist"], help="all 70,000 digits, 12 MB")
    fetch.add_argument("--out", metavar="DIR", help="default: $CNTK_DATA, or else mnist")
    fetch.add_argument(
        "--mirror", action="append", metavar="URL", help="use this in place of the usual mirrors"
    )
