"""A job with several clusters to choose from: where it goes first, and moving it while it is pending."""
