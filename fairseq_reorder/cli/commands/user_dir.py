"""The `user-dir` command."""

from fairseq_reorder.plugins.user_dir_path import USER_DIR


def command() -> None:
    """Print the directory to pass to fairseq as --user-dir."""
    print(USER_DIR)
