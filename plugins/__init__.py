"""Subscribers that offer discovery's resources to the kubelet."""
