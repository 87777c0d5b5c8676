"""The pages under /ui, their plots, and the certificate as a PDF."""
