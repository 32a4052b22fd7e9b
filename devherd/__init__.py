"""The operator's side: the command line, the supervisord launcher, the keeper and the demo."""

__version__ = "0.1.0"
