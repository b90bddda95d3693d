"""Moving files between the laptop and a cluster."""
