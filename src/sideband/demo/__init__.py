"""The demo: simulated NanoAOD-style files, and job files that analyse them."""
