"""Files, remote objects and the disk cache. A client is imported only when its URLs are read."""
