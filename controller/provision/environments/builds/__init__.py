"""Hardware in, PyTorch build and reasons out. Pure: the only files read are the tables in data/."""
