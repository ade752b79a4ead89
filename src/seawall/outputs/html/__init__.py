"""Reports: each one HTML file that works offline."""
