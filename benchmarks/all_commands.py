"""Time every feature through each of its interfaces, on a small, a medium and a large input.

Give a finished `run` directory of tokenized English and Japanese, with the suffixes en and ja and
the systems baseline, osm and learned. Its training text is the input. Peers that are not on PATH
are left out.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from features import FEATURES
from inputs import Feature, Inputs
from timing import REORDER, Usage, measure

SMALL_LINE_COUNT = 20
# A child inherits its parent's peak memory, so a small intermediate process starts it.
PEAK_MEMORY_PROGRAM = """import os, sys
_, status, usage = os.wait4(os.posix_spawnp("bash", ["bash", "-c", sys.argv[1]], os.environ), 0)
print(usage.ru_maxrss)
sys.exit(bool(status))
"""


def run_shell(line: str, inputs: Inputs) -> Usage:
    """Run `line` in the directory of `inputs`, with this environment first on PATH."""
    path = shlex.quote(str(Path(REORDER).parent))
    script = (
        f"cd {shlex.quote(str(inputs.directory))} && PATH={path}:$PATH && {{ {line}; }} >log 2>&1"
    )
    try:
        usage = measure(
            sys.executable, "-S", "-c", PEAK_MEMORY_PROGRAM, script, stdout=inputs / "peak"
        )
        return usage._replace(peak_mb=int((inputs / "peak").read_text()) / 1024)
    except subprocess.CalledProcessError:
        raise SystemExit(f"{line}\n{(inputs.directory / 'log').read_text()[-2000:]}") from None


def time_command(feature: Feature, inputs: Inputs) -> Usage:
    if feature.setup:
        run_shell(feature.setup, inputs)
    return run_shell(feature.command, inputs)


def time_api_call(feature: Feature, inputs: Inputs) -> str:
    """Return the time of the API call, and the growth of this process's peak memory."""

    def read_peak_mb() -> float:
        return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024

    call = feature.api(inputs)
    Path("/proc/self/clear_refs").write_text("5")
    before, start = read_peak_mb(), time.perf_counter()
    call()
    return f"{time.perf_counter() - start:.2f} s, +{read_peak_mb() - before:.0f} MB"


def print_row(name: str, feature: Feature, sizes: list[Inputs], args: argparse.Namespace) -> None:
    first = f"{time_command(feature, sizes[0]).wall:.1f}" if args.cold else ""
    usages = [time_command(feature, inputs) for inputs in sizes]
    cells = [
        name,
        f"{feature.medium_line_count:,}",
        first,
        *(f"{usage.wall:.1f}" for usage in usages),
        *[""] * (3 - len(usages)),
    ]
    cells.append(f"{usages[-1].peak_mb:.0f}")
    if feature.api:
        times = [time_api_call(feature, inputs) for inputs in sizes[:1] + sizes][
            1:
        ]  # Warmed first.
        cells.append(" / ".join([*(entry.split()[0] for entry in times[:-1]), times[-1]]))
    else:
        cells.append("")
    peer, ratios = feature.peer, []
    if peer and all(map(shutil.which, peer.programs)):
        pairs = zip(sizes, usages, strict=True)
        ratios = [
            f"{run_shell(peer.command, inputs).wall / ours.wall:.1f}" for inputs, ours in pairs
        ]
    cells.append(f"{peer.name}: {' / '.join(ratios)}" if ratios else "")
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a directory from `run`")
    parser.add_argument("--only", default="", help="a regular expression for the features' names")
    parser.add_argument("--cold", action="store_true", help="begin with an empty cache of kernels")
    parser.add_argument("--small", action="store_true", help="run only the small inputs")
    args = parser.parse_args()
    print("| Feature | Medium lines | First s | Small s | Medium s | Large s | MB | API | Peer |")
    print("|---" * 9 + "|")
    with tempfile.TemporaryDirectory() as temporary_directory:
        selected = {name: entry for name, entry in FEATURES.items() if re.search(args.only, name)}
        line_counts = {
            name: [SMALL_LINE_COUNT]
            + ([] if args.small else [entry.medium_line_count, 10 * entry.medium_line_count])
            for name, entry in selected.items()
        }
        counts = {count for row in line_counts.values() for count in row}
        inputs = {
            count: Inputs(args.out.absolute(), Path(temporary_directory), count) for count in counts
        }
        if args.cold:  # For the commands only. Each reuses the kernels of earlier rows.
            os.environ["NUMBA_CACHE_DIR"] = f"{temporary_directory}/kernels"
        for name, feature in selected.items():
            print_row(name, feature, [inputs[count] for count in line_counts[name]], args)


if __name__ == "__main__":
    main()
