"""Lays a diagnosis out for a terminal, a program or a page. It knows nothing of how a finding was reached."""
