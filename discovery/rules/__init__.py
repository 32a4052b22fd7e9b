"""What every kind's rules share: the contract in `rule`, and the steps from units to candidates.

`ruleset` runs the rules that a change concerns, `locating` adds footprints and host use,
`precedence` settles hardware that several rules match, and `findings` holds the outcome.
"""
