"""`pg.Tensor`: an array that is allocated when it is first used, and then stays where kernels run."""
