"""What every process stands on: the bus, logging, start-up and shutdown, settings and paths."""

import os

# gRPC reads this on import. Nothing forks once it has a gRPC object, so its fork handlers
# would only slow each spawn and print to stderr.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
# Its notes of connections closing are no news. Its errors are: only they give a bind's errno.
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
# Or pydantic would search the metadata of every installed package at each start.
os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
