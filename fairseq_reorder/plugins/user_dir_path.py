"""The path of the directory to pass to fairseq as `--user-dir`."""

from pathlib import Path

USER_DIR = Path(__file__).resolve().with_name("reorder_user_dir")
