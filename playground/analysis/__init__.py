"""Facts about a program that several stages need: backward slices, ranges and uniformity. Internal."""
