"""Training values in what a program prints."""
