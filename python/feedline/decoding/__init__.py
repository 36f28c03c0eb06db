"""The decode calls, and the requests that defer them."""
