"""The background process that holds logins, runs Prometheus, and relays metrics on a schedule."""
