"""What edgeelm is compared with."""
