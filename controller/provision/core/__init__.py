"""What every other package builds on: jobs as data, errors, records, the UI, and this machine."""
