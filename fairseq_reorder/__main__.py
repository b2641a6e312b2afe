"""The entry point for `python -m fairseq_reorder`."""

from fairseq_reorder.cli.main import main

if __name__ == "__main__":
    main()
