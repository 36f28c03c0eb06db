"""Arrays, tensors and the samples that hold them, on the host and on a GPU."""
