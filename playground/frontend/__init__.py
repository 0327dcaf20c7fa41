"""Python source to IR. Internal."""
