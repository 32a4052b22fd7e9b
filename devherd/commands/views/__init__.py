"""How commands describe and print what they have found."""
