"""Adaptive allocation, with stopping rules that may look after every cohort."""
