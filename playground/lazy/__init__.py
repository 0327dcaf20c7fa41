"""Launches that are recorded now and run later: their steps, their scheduler, their streams and graphs."""
