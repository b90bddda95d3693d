"""The table of a project's runs: their parameters, and their last and best values."""
