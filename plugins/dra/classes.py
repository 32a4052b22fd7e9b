"""The names of DeviceClasses. The chart gives the same."""

from chassis.names import dns_name

# With its gate off, the API server drops extendedResourceName and says nothing. This stays.
EXTENDED_NAME_ANNOTATION = "devherd/extended-resource-name"
_MOST_NAME = 253


def class_name(family: str) -> str:
    """example.com/zigbee gives zigbee.example.com, and example.com/part-* part-any."""
    domain, _, name = family.replace("*", "any").partition("/")
    return dns_name(f"{name}.{domain}", _MOST_NAME)
