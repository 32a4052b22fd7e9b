"""Telling the cluster what has become of held devices, and bringing their pods back.

It is one more subscriber of the bus, and no plugin waits for it. `watches` follows this node's
`pods` and its Node through `client`, which the DRA driver uses too. At each change, `host` has
these look at what is due: `news` gives `events`, `replacing` deletes or evicts stale pods,
`rebooted` helps those that a reboot has stranded, and `extended` sees to names that moved to DRA.
`volumes` keeps a PersistentVolume for each disk that is offered as one, from `volume_objects`.

Only what is known of volumes is stored. Each action follows from the present state, names its
object's UID and is safe to repeat, so `actions` need only keep us from repeating it often.
"""
