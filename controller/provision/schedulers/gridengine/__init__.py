"""Grid Engine: Sun's, and those that descend from it."""
