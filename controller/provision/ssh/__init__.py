"""The only code that knows SSH. Everything else sees a Remote, which runs scripts and takes files."""
