"""Pillow images and tensors that record what is done to them, inside a DataLoader's workers."""
