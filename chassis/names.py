"""Resource names: what the kubelet accepts, and the process and socket names made from them."""

import enum
import hashlib
import re

CLUSTER = "cluster"  # Events, pods and volumes. While the DRA driver runs, it does this too.
DISCOVERY = "discovery"
DRA = "dra"  # the DRA driver, while a rule asks for it or a claim is prepared
KEEPER = "keeper"
PLUGINS = "plugins"  # the one process that serves every resource, under `isolation: shared`
SUPERVISORD = "supervisord"

# A DNS subdomain has 253 characters, less the "requests." that quotas put in front.
MAX_DOMAIN = 244
MAX_NAME = 63
_MAX_PROCESS_NAME = 100
_MAX_OBJECT_NAME = 253

_LABEL = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_DOMAIN = re.compile(rf"{_LABEL}(\.{_LABEL})*")
_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?")


class Api(enum.StrEnum):
    """How pods ask for a resource."""

    DEVICE_PLUGIN = "device-plugin"
    DRA = "dra"
    VOLUME = "volume"


def domain_fault(domain: str) -> str | None:
    if len(domain) > MAX_DOMAIN:
        return f"a domain has at most {MAX_DOMAIN} characters"
    if not _DOMAIN.fullmatch(domain):
        return "a domain is lower-case DNS labels joined by dots, such as example.com"
    if domain.endswith("kubernetes.io") or domain.startswith("requests."):
        return "Kubernetes keeps 'kubernetes.io' and 'requests.' for itself; use your own domain"
    return None


def name_fault(name: str) -> str | None:
    """What is wrong with the part of a resource name after the slash, if anything."""
    if len(name) > MAX_NAME:
        return f"a resource name has at most {MAX_NAME} characters"
    if not _NAME.fullmatch(name):
        return "a resource name has letters, digits and -_. only, and starts and ends without -_."
    return None


def resource_fault(resource: str) -> str | None:
    domain, slash, name = resource.partition("/")
    if not slash:
        return "write DOMAIN/NAME, such as example.com/gpu"
    return domain_fault(domain) or name_fault(name)


def label_fault(key: str) -> str | None:
    prefix, slash, name = key.rpartition("/")
    is_valid = not name_fault(name) and (not slash or _DOMAIN.fullmatch(prefix))
    return None if is_valid else "write a node label's name, such as kubernetes.io/hostname"


def driver_fault(driver: str) -> str | None:
    """The name is also a CDI vendor, and that starts with a letter."""
    if len(driver) > MAX_NAME or not driver[:1].isalpha():
        return f"a driver's name starts with a letter and has at most {MAX_NAME} characters"
    return domain_fault(driver)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def shortened(text: str, limit: int) -> str:
    """`text` if it fits, else its start and a digest of the whole, so that names stay distinct."""
    return text if len(text) <= limit else f"{text[: limit - 9]}-{digest(text)}"


def dns_name(text: str, limit: int) -> str:
    """`text` if it is a DNS subdomain that fits, else one like it that ends in its digest."""
    if len(text) <= limit and _DOMAIN.fullmatch(text):
        return text
    start = re.sub(r"[^a-z0-9]+", "-", text.lower())[: limit - 9].strip("-")
    return f"{start}-{digest(text)}".lstrip("-")


def label_text(text: str) -> str:
    """As a label's name or value. A space becomes _, and any other change adds a digest."""
    spaced = text.strip().replace(" ", "_")
    clean = re.sub(r"[^A-Za-z0-9._-]+", "_", spaced).strip("._-")
    return shortened(clean if clean == spaced else f"{clean}-{digest(text)}".lstrip("-"), MAX_NAME)


def process_name(resource: str) -> str:
    """supervisord refuses "/". No domain has a "_", so no two resources meet in one name."""
    return shortened(resource.replace("/", "_"), _MAX_PROCESS_NAME)


def class_name(family: str) -> str:
    """Of a DeviceClass or a StorageClass. The chart gives the same.

    example.com/zigbee gives zigbee.example.com, and example.com/part-* part-any.example.com.
    """
    domain, _, name = family.replace("*", "any").partition("/")
    return dns_name(f"{name}.{domain}", _MAX_OBJECT_NAME)


def is_of_a_resource(process: str) -> bool:
    return "_" in process or len(process) == _MAX_PROCESS_NAME
