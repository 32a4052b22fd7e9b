"""Discovery alone reads the config, the hardware and the kubelet's list of holders.

    hardware -> rules (from config and kinds) -> catalog (with holders) -> output

`main` turns the loop. `pipeline` joins the rules and the catalog, which do no I/O.
"""
