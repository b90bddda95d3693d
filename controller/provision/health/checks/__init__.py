"""Each takes a cluster or a snapshot of one, and yields what it finds. None changes anything, but for `deep`."""
