"""Run the steps of an experiment with Snakemake."""
