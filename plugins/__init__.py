"""The two ways to the kubelet: `device` for the device-plugin API, and `dra`. Beside them,
`cluster` tells the API server what has become of held devices.

The keeper starts a plugin while discovery's catalog lists its resource. A plugin may assume that
each message on the bus is the whole truth about that resource. It knows nothing of the resource's
kind and reads no config. It must keep the kubelet's list equal to the latest message, give out
only Healthy units, and pass every start through `starts`.

It may be killed at any moment, and another instance may have answered the kubelet's last call. So
every call must be safe to repeat, and whatever a later call needs must be in a file.
"""
