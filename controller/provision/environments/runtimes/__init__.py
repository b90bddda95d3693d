"""Where an environment comes from."""
