"""What the teaching page and the operator's page share."""
