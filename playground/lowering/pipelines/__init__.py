"""A tile kernel's loads that go straight to shared memory, and the loops that fetch them ahead."""
