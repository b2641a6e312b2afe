# A Snakemake profile: `fairseq-reorder run experiment.yaml --profile slurm`.
# Each step declares its threads, mem_mb, runtime and gpu.
executor: slurm
jobs: 50
latency-wait: 60
# Without accounting, the default command, sacct, never reports a finished job.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10
# To choose an account or a partition, copy this directory, pass the copy to --profile, and add:
# default-resources:
#   slurm_account: NAME
#   slurm_partition: NAME
