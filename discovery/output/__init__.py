"""What leaves discovery: the bus, its report, its log, and answers to commands."""
