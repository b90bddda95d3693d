"""What an environment runs as Python starts, and what stands before its programs."""
