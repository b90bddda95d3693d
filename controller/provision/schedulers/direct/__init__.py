"""Machines with no scheduler."""
