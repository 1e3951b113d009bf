"""Model directories: finding, downloading, validating, loading and saving them."""
