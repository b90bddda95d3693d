"""Interactive work: commands, shells, notebooks and tunnels."""
