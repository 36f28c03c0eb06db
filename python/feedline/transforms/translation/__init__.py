"""Turns the transforms of torchvision, timm and open_clip into ours, without importing them."""
