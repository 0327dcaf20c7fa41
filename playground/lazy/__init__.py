"""Launches that are recorded now and run later, and who holds each array meanwhile."""
