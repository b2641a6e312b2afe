"""Runs fairseq-train under `python -m`, with a faster import of fairseq."""

import gc

if __name__ == "__main__":
    gc.disable()  # Imports create almost no garbage, and collecting it takes a second.
    from fairseq_reorder.plugins.patches.imports import import_fairseq_quietly
    from fairseq_reorder.runtime.process import freeze_gc

    import_fairseq_quietly()
    from fairseq_cli.train import cli_main

    freeze_gc()
    gc.enable()
    cli_main()
