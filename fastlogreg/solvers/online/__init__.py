"""Learning from rows that go by once."""
