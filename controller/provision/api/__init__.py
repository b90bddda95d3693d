"""The Python API, which the command line calls too. Each method imports its work, so that a short one stays quick."""
