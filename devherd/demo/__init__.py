"""`devherd demo`, and the stand-in kubelet that it shares with the tests."""
