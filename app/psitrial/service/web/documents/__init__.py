"""What is filed, each as a page and a PDF."""
