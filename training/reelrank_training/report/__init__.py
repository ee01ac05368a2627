"""The training report: one HTML file with inline SVG and no script."""
