"""An experiment's report: `report.html`, `results.json` and the terminal summary."""
