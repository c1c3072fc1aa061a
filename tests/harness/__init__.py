"""Real processes on loopback and the clients that talk to them, shared by the suites and the benchmark."""
