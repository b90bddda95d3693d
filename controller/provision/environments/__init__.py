"""The Python environments that jobs run in: choosing, installing, proving and keeping them."""
