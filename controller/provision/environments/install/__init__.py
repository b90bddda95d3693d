"""Building a version of an environment. Each step checks, then acts."""
