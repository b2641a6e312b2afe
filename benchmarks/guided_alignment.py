"""Measure the cost of guided alignment per update. Updates alternate to cancel timing drift."""

import argparse
import random
import time
from typing import Any

from fairseq_reorder.plugins import registry  # noqa: F401
from fairseq_reorder.workflow.experiment.systems.registry import get_system_definitions
from fairseq_reorder.workflow.experiment.systems.training_flags import format_arguments


def build_trainer(data: str, system: str) -> Any:
    from fairseq import options, tasks
    from fairseq.dataclass.utils import convert_namespace_to_omegaconf
    from fairseq.trainer import Trainer

    flags = [data, "--task=reorder_translation", "--arch=reorder_muon"]
    flags += format_arguments(get_system_definitions()[system].flags)
    cfg = convert_namespace_to_omegaconf(
        options.parse_args_and_arch(options.get_training_parser(), flags)
    )
    task = tasks.setup_task(cfg.task)
    task.load_dataset("train")
    return Trainer(cfg, task, task.build_model(cfg.model), task.build_criterion(cfg.criterion))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a prepared dataset")
    parser.add_argument("--batches", type=int, default=20)
    args = parser.parse_args()
    trainers = {name: build_trainer(args.data, name) for name in ("baseline", "recommended")}
    all_batches = trainers["baseline"].get_train_iterator(1, load_dataset=False).frozen_batches
    batches = random.Random(1).sample(list(all_batches), args.batches)
    for _ in range(2):  # The first round compiles each shape's kernels.
        seconds = dict.fromkeys(trainers, 0.0)
        for rows in batches:
            for name, trainer in trainers.items():
                start = time.process_time()
                trainer.train_step([trainer.task.dataset("train").collater(list(rows))])
                seconds[name] += time.process_time() - start
    print(f"{seconds['recommended'] / seconds['baseline']:.2f} times the baseline's CPU time")


if __name__ == "__main__":
    main()
