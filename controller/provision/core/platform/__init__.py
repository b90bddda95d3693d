"""What differs between Linux, macOS and Windows laptops."""
