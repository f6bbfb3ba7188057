"""The report and its plots. Nothing else draws."""
