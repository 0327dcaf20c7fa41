"""Decides whether a launch may run: ownership of the arguments, the contract, and races. Internal."""
