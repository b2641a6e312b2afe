"""The fairseq flags that the two tasks reject, always or conditionally, without their dashes.

A flag that appears nowhere in this module is passed to fairseq unchanged.
"""

from typing import Any, Literal

from fairseq_reorder.plugins.training.config import TrainingConfig

Command = Literal["train", "validate", "generate", "interactive"]


def _index_by_flag[T](groups: dict[str, T]) -> dict[str, T]:
    """Expand each key, a space-separated list of flags, into one entry per flag."""
    return {flag: value for flags, value in groups.items() for flag in flags.split()}


# The reason that each flag is rejected by every command.
UNSUPPORTED_FLAGS = _index_by_flag(
    {
        "bpe": "the prepared dataset has its own subwords; set them with `prepare --merges`",
        "tpu num-batch-buckets": "it is for TPUs, and the tasks run on CPUs and GPUs",
        "fp16-init-scale fp16-scale-window fp16-scale-tolerance fp16-no-flatten-grads "
        "fp16-adam-stats min-loss-scale threshold-loss-scale on-cpu-convert-precision "
        "amp-batch-retries amp-init-scale amp-scale-window debug-param-names": (
            "fairseq's mixed-precision optimizers are not used; --precision keeps float32 weights "
            "and scales the loss automatically"
        ),
        "model-parallel-size pipeline-model-parallel pipeline-balance pipeline-devices "
        "pipeline-chunks pipeline-encoder-balance pipeline-encoder-devices "
        "pipeline-decoder-balance pipeline-decoder-devices pipeline-checkpoint zero-sharding "
        "no-reshard-after-forward fp32-reduce-scatter cpu-offload use-sharded-state "
        "not-fsdp-flatten-parameters min-params-to-wrap checkpoint-shard-count base-layers "
        "base-sublayers base-shuffle use-bmuf slowmo-momentum slowmo-base-algorithm "
        "localsgd-frequency nprocs-per-node": (
            "the tasks use synchronous data parallelism, with a whole model on each device"
        ),
        "load-alignments": "use --guide-attention, which reads the dataset's alignments",
        "truncate-source": "long training pairs are dropped; see `prepare --max-length`",
        "upsample-primary combine-valid-subsets": "a prepared dataset has one file for each split",
        "quantization-config-path quant-noise-scalar": "the tasks do not train quantized models",
        "ema-seed-model": "use --finetune-from-model, which checks the dictionary",
        "write-checkpoints-asynchronously": "checkpoints are written atomically, in one process",
        "use-plasma-view plasma-path": "the datasets are already memory-mapped",
        "reset-logging suppress-crashes": "only fairseq-hydra-train reads it",
        "adaptive-input char-inputs tie-adaptive-proj tie-adaptive-weights export": (
            "fairseq's translation models do not implement it"
        ),
        "fast-stat-sync no-early-stop distributed-num-procs no-seed-provided pad eos unk "
        "eos-token anneal-eps": "fairseq ignores it",
        "encoder-layers-to-keep decoder-layers-to-keep": (
            "fairseq cannot parse its value; in generation, set it in --model-overrides"
        ),
        "log-keys": "the pair scorer has no outputs besides its loss",
        "replace-unk unkpen": "the search never outputs <unk>, and unknown words are copied",
        "match-source-len": "it is for tagging tasks; use --min-len and --max-len-a",
        "beam-mt max-len-a-mt max-len-b-mt lenpen-mt": "it is for two-pass speech models",
        "print-step retain-iter-history decoding-format iter-decode-eos-penalty "
        "iter-decode-max-iter iter-decode-force-max-iter iter-decode-with-beam "
        "iter-decode-with-external-reranker": "it is for non-autoregressive models",
        "retain-dropout-modules": "fairseq cannot parse its value; use --retain-dropout alone",
    }
)

# The commands that read each flag, where the other commands accept it and would ignore it.
READING_COMMANDS: dict[str, tuple[Command, ...]] = _index_by_flag(
    {
        "log-file aim-repo aim-run-hash tensorboard-logdir wandb-project azureml-logging profile "
        "amp memory-efficient-fp16 memory-efficient-bf16 empty-cache-freq optimizer lr-scheduler "
        "force-anneal lr-shrink warmup-updates train-subset ignore-unused-valid-subsets "
        "validate-interval validate-interval-updates validate-after-updates fixed-validation-seed "
        "disable-validation max-tokens-valid batch-size-valid max-valid-steps curriculum "
        "grouped-shuffling update-epoch-batch-itr update-ordered-indices-seed ddp-backend "
        "ddp-comm-hook bucket-cap-mb fix-batches-to-gpus find-unused-parameters "
        "gradient-as-bucket-view heartbeat-timeout broadcast-buffers arch save-dir restore-file "
        "continue-once finetune-from-model reset-dataloader reset-lr-scheduler reset-meters "
        "reset-optimizer optimizer-overrides save-interval save-interval-updates "
        "keep-interval-updates keep-interval-updates-pattern keep-last-epochs "
        "keep-best-checkpoints no-save no-epoch-checkpoints no-last-checkpoints "
        "no-save-optimizer-state best-checkpoint-metric maximize-best-checkpoint-metric patience "
        "load-checkpoint-on-all-dp-ranks guide-attention guide-order "
        "guide-words diagonal-alignments": ("train",),
        "criterion valid-subset required-seq-len-multiple left-pad-target all-gather-list-size "
        "eval-bleu eval-bleu-args eval-bleu-detok eval-bleu-detok-args eval-tokenized-bleu "
        "eval-bleu-remove-bpe eval-bleu-print-samples distributed-backend distributed-init-method "
        "distributed-port distributed-no-spawn device-id": ("train", "validate"),
        "distributed-world-size distributed-rank left-pad-source": (
            "train",
            "validate",
            "generate",
        ),
        "oracle": ("train", "validate", "generate"),
        "bf16": ("train", "generate", "interactive"),
        "tokenizer post-process": ("generate", "interactive"),
        "gen-subset num-shards shard-id scoring sacrebleu score-reference prefix-size lm-path "
        "lm-weight quiet results-path": ("generate",),
        "constraints": ("interactive",),
    }
)
READING_COMMANDS |= {
    name.replace("_", "-"): ("train",) for name in TrainingConfig.__annotations__ if name != "cpu"
}

# The flag without which each of these is ignored, or makes the model ignore its source.
REQUIRED_FLAGS = _index_by_flag(
    {
        "ema-decay ema-start-update ema-update-freq ema-fp32": "store-ema",
        "aim-run-hash": "aim-repo",
        "keep-interval-updates": "save-interval-updates",
        "keep-interval-updates-pattern": "keep-interval-updates",
        "update-ordered-indices-seed": "update-epoch-batch-itr",
        "adaptive-softmax-dropout adaptive-softmax-factor": ("adaptive-softmax-cutoff"),
        "quant-noise-pq-block-size": "quant-noise-pq",
        "preorderer-beam preorderer-parser": "preorderer",
        "no-cross-attention": "cross-self-attention",
        "shard-id": "num-shards",
        "lm-weight": "lm-path",
        "lm-path": "lm-weight",
    }
)

# In training, only validation BLEU runs a search.
EVAL_BLEU_FLAGS = [
    "eval-bleu-args",
    "eval-bleu-detok",
    "eval-bleu-detok-args",
    "eval-tokenized-bleu",
    "eval-bleu-remove-bpe",
    "eval-bleu-print-samples",
    "preorderer",
    "free-running",
    "coverage",
    "oracle",
]

# Each flag, and the flags that cannot be combined with it.
CONFLICTING_FLAGS = {
    "finetune-from-model": "restore-file continue-once reset-optimizer reset-lr-scheduler "
    "reset-meters reset-dataloader",
    "restore-file": "continue-once",
    "disable-validation": "patience eval-bleu best-checkpoint-metric keep-best-checkpoints",
    "num-shards": "distributed-world-size distributed-rank",
}

# The only values of each flag that the tasks implement.
SUPPORTED_VALUES: dict[str, tuple[Any, ...]] = {
    "required-batch-size-multiple": (1,),
    "dataset-impl": ("mmap",),
    "post-process": ("subword_nmt", "@@ "),
    "eval-bleu-remove-bpe": ("subword_nmt", "@@ "),
    "ddp-backend": ("pytorch_ddp", "c10d", "legacy_ddp", "no_c10d"),
}

# The usable classes among those that fairseq registers. Other plugins' classes are not checked.
SUPPORTED_CLASSES = {
    "model": ("transformer", "lstm", "fconv", "lightconv"),
    "criterion": (
        "cross_entropy",
        "label_smoothed_cross_entropy",
        "label_smoothed_cross_entropy_with_rdrop",
        "adaptive_loss",
        "model",
    ),
    "optimizer": ("adadelta", "adafactor", "adagrad", "adam", "adamax", "nag", "sgd", "muon"),
    "lr_scheduler": (
        "cosine",
        "fixed",
        "inverse_sqrt",
        "manual",
        "polynomial_decay",
        "reduce_lr_on_plateau",
        "step",
        "tri_stage",
        "triangular",
    ),
    "scoring": ("bleu", "sacrebleu", "chrf", "wer", "bert_score"),
}

# The module that a flag, or a flag with one value, imports. fairseq skips some missing ones.
REQUIRED_MODULES = {
    "tensorboard-logdir": "tensorboard",
    "wandb-project": "wandb",
    "aim-repo": "aim",
    "azureml-logging": "azureml",
    "encoder-xformers-att-config": "xformers",
    "decoder-xformers-att-config": "xformers",
    "scoring wer": "editdistance",
    "scoring bert_score": "bert_score",
}

POSITIVE_FLAGS = [
    "max-tokens",
    "batch-size",
    "max-tokens-valid",
    "batch-size-valid",
    "required-seq-len-multiple",
    "update-freq",
    "lr",
    "log-interval",
    "save-interval",
    "validate-interval",
    "max-source-positions",
    "max-target-positions",
    "ema-update-freq",
    "num-shards",
    "preorderer-beam",
]

PROBABILITY_FLAGS = [
    "dropout",
    "attention-dropout",
    "activation-dropout",
    "relu-dropout",
    "encoder-layerdrop",
    "decoder-layerdrop",
    "encoder-dropout-in",
    "encoder-dropout-out",
    "decoder-dropout-in",
    "decoder-dropout-out",
    "word-dropout",
    "label-smoothing",
]
