"""What a job's numbers add up to: the report and its page."""
