"""`edgeelm teach`: the page, and the working folder that it fills."""
