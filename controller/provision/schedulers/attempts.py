"""The shell functions that tell whether a job runs, by its folder."""

from provision.ssh.script import script

ATTEMPT_FUNCTIONS = script(__file__, "attempts.sh")
