"""The command lines of `test_flags.py`. Together they name every flag of fairseq's commands."""

TRANSLATION, PREORDERING = "--task reorder_translation", "--task preordering"
TRANSFORMER = (
    "--arch reorder_small --encoder-embed-dim 16 --decoder-embed-dim 16 "
    "--encoder-ffn-embed-dim 16 --decoder-ffn-embed-dim 16"
)
LSTM = (
    "--arch reorder_lstm --encoder-embed-dim 16 --decoder-embed-dim 16 --decoder-out-embed-dim 16"
)
UNSHARED = "--arch transformer_tiny --optimizer adam --lr 0.01"

# Base flags, and the flags that must each change the weights that three updates produce.
WEIGHT_CHANGING_FLAGS = {
    f"{TRANSLATION} {TRANSFORMER} --warmup-updates 1": [
        "--seed 2",
        "--batch-size 2",
        "--update-freq 2",
        "--curriculum 1",
        "--lr 0.1 --warmup-init-lr 0.01",
        "--clip-norm 0.001 --sentence-avg",
        "--update-epoch-batch-itr True --update-ordered-indices-seed",
        "--train-subset test",
        "--max-source-positions 20 --max-target-positions 30",
        "--left-pad-source --left-pad-target --required-seq-len-multiple 8",
        "--label-smoothing 0.5",
        "--criterion cross_entropy",
        "--criterion label_smoothed_cross_entropy_with_rdrop",
        "--criterion adaptive_loss --adaptive-softmax-cutoff 50 --adaptive-softmax-dropout 0.1 "
        "--adaptive-softmax-factor 2",
        "--ignore-prefix-size 1 --report-accuracy",
        "--adam-betas (0.5,0.5) --adam-eps 0.01 --use-old-adam",
        "--weight-decay 1",
        "--optimizer muon",
        "--optimizer adadelta --adadelta-rho 0.5 --adadelta-eps 0.01",
        "--optimizer adafactor --adafactor-eps (1e-20,1e-3) --clip-threshold 2 --decay-rate=-0.5 "
        "--beta1 0.5 --scale-parameter ",
        "--optimizer adagrad",
        "--optimizer adamax --adamax-betas (0.5,0.5) --adamax-eps 0.01 --no-bias-correction",
        "--optimizer nag --momentum 0.5",
        "--lr-scheduler polynomial_decay",
        "--lr-scheduler polynomial_decay --total-num-update 9 --end-learning-rate 0.001 --power 2",
        "--lr-scheduler cosine --min-lr 0.001 --t-mult 2 --lr-period-updates 2",
        "--activation-fn gelu",
        "--dropout 0.5",
        "--attention-dropout 0.5",
        "--activation-dropout 0.5",
        "--relu-dropout 0.5",
        "--encoder-layers 1 --decoder-layers 1",
        "--encoder-attention-heads 1 --decoder-attention-heads 1",
        "--encoder-learned-pos --decoder-learned-pos",
        "--encoder-layerdrop 0.5 --decoder-layerdrop 0.5",
        "--no-token-positional-embeddings",
        "--layernorm-embedding",
        "--no-scale-embedding",
        "--no-decoder-final-norm",
        "--no-cross-attention --cross-self-attention",
        "--quant-noise-pq 0.2 --quant-noise-pq-block-size 4",
        "--encoder-embed-path {embeddings} --decoder-embed-path {embeddings}",
    ],
    f"{TRANSLATION} {UNSHARED}": [
        "--share-all-embeddings",
        "--merge-src-tgt-embed",
        "--share-decoder-input-output-embed",
        "--decoder-output-dim 8",
        "--encoder-normalize-before --decoder-normalize-before",
        "--lr-scheduler manual --epoch2lr {{'1':0.1}} --update2lr {{'1':0.1}}",
        "--lr-scheduler step --lr-deacy-period 1 --lr-decay 0.1 --min-lr 0.0001",
        "--lr-scheduler tri_stage --warmup-steps 1 --hold-steps 1 --decay-steps 1 "
        "--init-lr-scale 0.1 --final-lr-scale 0.1",
        "--lr-scheduler tri_stage --phase-ratio (0.4,0.2,0.4)",
        "--lr-scheduler triangular --max-lr 0.1 --lr-period-updates 4 --shrink-min",
    ],
    f"{PREORDERING} {LSTM}": [
        "--encoder-hidden-size 8 --decoder-hidden-size 8 --encoder-bidirectional",
        "--encoder-freeze-embed --decoder-freeze-embed --decoder-embed-path {embeddings} "
        "--decoder-attention False",
        "--encoder-dropout-in 0 --encoder-dropout-out 0 --decoder-dropout-in 0 "
        "--decoder-dropout-out 0",
    ],
    f"{PREORDERING} --arch reorder_pairs": [
        "--embedding-width 8 --lstm-width 8 --lstm-layers 1 --pair-width 8 --word-dropout 0",
    ],
}

# These select what is logged, saved or synchronized, or act later than three updates.
# They must leave the weights as they are.
WEIGHT_PRESERVING_FLAGS = {
    f"{TRANSLATION} {TRANSFORMER} --warmup-updates 1": [
        "--no-progress-bar --log-interval 1 --log-format json --log-file {output}/log --cpu "
        "--source-lang en --target-lang xx --empty-cache-freq 1 --all-gather-list-size 9999 "
        "--data-buffer-size 1 --required-batch-size-multiple 1 --dataset-impl mmap "
        "--skip-invalid-size-inputs-valid-test --valid-subset valid,test "
        "--ignore-unused-valid-subsets --validate-interval 2 --validate-interval-updates 2 "
        "--validate-after-updates 1 --fixed-validation-seed 1 --max-tokens-valid 99 "
        "--batch-size-valid 2 --max-valid-steps 1 --max-epoch 9 --stop-time-hours 1 "
        "--stop-min-lr=-2 --skip-remainder-batch --grouped-shuffling --save-interval 2 "
        "--save-interval-updates 1 --keep-interval-updates 1 --keep-interval-updates-pattern 2 "
        "--keep-last-epochs 1 --keep-best-checkpoints 1 --no-save-optimizer-state --patience 9 "
        "--store-ema --ema-decay 0.5 --ema-start-update 1 --ema-update-freq 2 --ema-fp32",
        "--distributed-world-size 1 --distributed-rank 0 --distributed-backend gloo "
        "--distributed-port=-1 --device-id 0 --distributed-no-spawn --ddp-backend legacy_ddp "
        "--ddp-comm-hook none --bucket-cap-mb 9 --fix-batches-to-gpus --find-unused-parameters "
        "--gradient-as-bucket-view --heartbeat-timeout 900 --broadcast-buffers "
        "--load-checkpoint-on-all-dp-ranks --disable-validation",
        '--eval-bleu --eval-bleu-args {{"beam":1,"max_len_b":5}} --eval-bleu-detok moses '
        "--eval-bleu-detok-args {{}} --eval-bleu-remove-bpe --eval-tokenized-bleu "
        "--eval-bleu-print-samples --best-checkpoint-metric bleu --maximize-best-checkpoint-metric",
        "--fp16",
        "--amp",
        "--memory-efficient-fp16",
    ],
    f"{TRANSLATION} {TRANSFORMER} --optimizer muon": ["--fp16", "--amp"],
    f"{TRANSLATION} {UNSHARED}": [
        "--checkpoint-activations --offload-activations --force-anneal 5 --lr-shrink 0.5",
    ],
    f"{PREORDERING} {LSTM}": ["--amp", "--lr-threshold 0.1 --lr-patience 3"],
    f"{PREORDERING} --arch reorder_pairs": ["--can-sum --memory"],
}

# Each must change the hypotheses or the scores that fairseq-generate prints.
OUTPUT_CHANGING_FLAGS = [
    "--beam 1",
    "--nbest 2",
    "--max-len-a 0.1 --max-len-b 2",
    "--unnormalized",
    "--lenpen 2",
    "--temperature 2",
    "--no-repeat-ngram-size 2",
    "--sampling --sampling-topk 5 --nbest 5",
    "--sampling --sampling-topp 0.9 --nbest 5",
    "--diverse-beam-groups 2 --diverse-beam-strength 2 --beam 4 --batch-size 5",
    "--diversity-rate 0.5",
    "--retain-dropout",
    "--score-reference --max-len-b 200",
    "--prefix-size 3",
    "--fp16",
    "--bf16",
    "--gen-subset valid",
    "--num-shards 2 --shard-id 1 --batch-size 3",
    "--model-overrides {{'activation_fn':'gelu'}}",
    "--path {baseline}:{lstm}",
    "--lm-path {language_model} --lm-weight 0.5",
]

OUTPUT_PRESERVING_FLAGS = [
    "--no-beamable-mm --seed 2 --max-tokens 1 --post-process --left-pad-source",
]

# Each must change the summary line of fairseq-generate.
SCORING_FLAGS = [
    "--sacrebleu",
    "--scoring chrf",
    "--scoring sacrebleu --sacrebleu-tokenizer none --sacrebleu-lowercase --sacrebleu-char-level",
    "--remove-bpe",
]

# The command, its flags after a valid command line, and a part of the error message.
REJECTED_COMMAND_LINES = [
    ("train", "--fp16 --bf16", "--fp16 cannot be combined with --bf16"),
    ("train", "--amp --precision float32", "--amp cannot be combined with --precision float32"),
    ("train", "--bf16 --precision float16", "--bf16 cannot be combined"),
    ("train", "--precision int8", "must be one of auto"),
    ("train", "--required-batch-size-multiple 8", "supported values are 1"),
    ("train", "--dataset-impl raw", "supported values are 'mmap'"),
    ("train", "--ddp-backend fully_sharded", "supported values"),
    ("train", "--arch transformer_lm", "supported model types"),
    ("train", "--arch transformer", "requires --optimizer"),
    ("train", "--criterion ctc", "supported criterion types"),
    ("train", "--criterion model", "require each other"),
    ("train", "--criterion adaptive_loss", "require each other"),
    ("train", "--optimizer lamb", "supported optimizer types"),
    ("train", "--lr-scheduler pass_through", "supported lr_scheduler types"),
    ("train", "--lr-scheduler polynomial_decay", "requires --total-num-update"),
    ("train", "--decoder-output-dim 8", "shared embeddings"),
    ("train", "--arch reorder_lstm --decoder-freeze-embed", "requires --decoder-embed-path"),
    ("train", "--max-tokens-valid many", "must be positive"),
    ("train", "--dropout 1.5", "less than 1, not 1.5"),
    ("train", "--update-freq 1,0", "--update-freq must be positive"),
    ("train", "--ema-decay 0.5", "requires --store-ema"),
    ("train", "--no-cross-attention", "requires --cross-self-attention"),
    ("train", "--free-running", "without --eval-bleu"),
    ("train", "--best-checkpoint-metric bleu", "requires --eval-bleu"),
    ("train", "--best-checkpoint-metric chrf", "must be one of"),
    ("train", "--maximize-best-checkpoint-metric", "worst loss"),
    ("train", "--disable-validation --patience 2", "cannot be combined with --patience"),
    ("train", "--finetune-from-model a.pt --reset-meters", "cannot be combined"),
    ("train", "--eval-bleu --eval-bleu-args beam=4", "must be a JSON object"),
    ("train", '--eval-bleu --eval-bleu-args {"beams":4}', "no search option 'beams'"),
    ("train", '--eval-bleu --eval-bleu-args {"beam":"4"}', "must be a number"),
    ("train", '--eval-bleu --eval-bleu-args {"unkpen":1}', "never outputs <unk>"),
    ("train", "--eval-bleu --eval-bleu-detok-args [1]", "must be a JSON object"),
    ("generate", "--dropout 0.3", "use --model-overrides"),
    ("generate", "--remove-bpe sentencepiece", "supported values"),
    ("generate", "--beam 0", "--beam must be positive"),
    ("generate", "--temperature 0", "--temperature must be positive"),
    ("generate", "--no-repeat-ngram-size 1", "at least 2"),
    ("generate", "--nbest 6", "between 1 and --beam"),
    ("generate", "--diverse-beam-groups 2", "must be a multiple"),
    ("generate", "--sampling-topk 3", "requires --sampling"),
    ("generate", "--sampling --diversity-rate 1", "cannot be combined"),
    ("generate", "--min-len 9 --max-len-b 5", "must not exceed"),
    ("generate", "--unnormalized --lenpen 2", "no effect with --unnormalized"),
    ("generate", "--score-reference --lenpen 2", "no effect with --score-reference"),
    ("generate", "--num-shards 2 --shard-id 2", "between 0 and 1"),
    ("generate", "--scoring meteor", "supported scoring types"),
    ("generate", "--sacrebleu --scoring chrf", "cannot be combined"),
    ("generate", "--lm-path lm.pt --lm-weight 1", "dict.txt"),
    ("generate", "--constraints", "it is for fairseq-interactive"),
    ("interactive", "--print-alignment soft", "use fairseq-generate"),
    ("interactive", "--constraints --sampling", "cannot be combined"),
]
