"""The parent of a user's program. It prepares the job's folder, passes signals on, and records how the job ends.

It runs under Python 3.6 as a package of its own, since the rest of the agent needs 3.7. So its imports are relative.
"""

from .bytecode import guard

guard(__file__)
