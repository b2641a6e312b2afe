"""Train one model with the upstream task and with ours, and compare speed and validation loss."""

import argparse
import json
import re
import tempfile
from pathlib import Path

from timing import REORDER, measure

from fairseq_reorder.plugins.user_dir_path import USER_DIR

TASKS = {
    "upstream": ["--task", "translation", "--required-batch-size-multiple", 1],
    "ours": ["--task", "reorder_translation"],
    "ours, --full-softmax": ["--task", "reorder_translation", "--full-softmax"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a prepared dataset")
    parser.add_argument("--updates", type=int, default=600)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    args = parser.parse_args()
    # The user directory gives the upstream task the same architecture and recipe, and nothing else.
    flags = [args.data, "--user-dir", USER_DIR, "--arch", "reorder_small", "--no-save"]
    flags += ["--max-update", args.updates, "--validate-interval", 10**6]
    flags += ["--log-format", "json", "--log-interval", args.updates, "--num-workers", 0]
    for name in args.tasks:
        with tempfile.NamedTemporaryFile() as log:
            program = Path(REORDER).with_name("fairseq-train")
            usage = measure(program, *flags, *TASKS[name], stdout=Path(log.name))
            text = Path(log.name).read_text()
        train, valid = (
            json.loads(re.findall(rf"\| {tag} \| (.*)", text)[-1])
            for tag in ("train_inner", "valid")
        )
        print(f"{name:22}{usage}  {train['wps']:>8} words/s  valid perplexity {valid['valid_ppl']}")


if __name__ == "__main__":
    main()
