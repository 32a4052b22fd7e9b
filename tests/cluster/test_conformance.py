"""The conformance suite, with the real kubelet as its `node`."""

from tests.conformance.test_kubelet import *  # noqa: F403
