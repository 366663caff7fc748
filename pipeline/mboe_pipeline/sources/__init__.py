"""Where dumps come from: mirrors, downloads and local files."""
