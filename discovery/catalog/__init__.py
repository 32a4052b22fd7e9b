"""What the past adds to the rules' candidates. `deciding` has the contract.

`memory` is what one decision hands to the next, with the units in `known`. `intake` brings those
up to date: `clashes` chooses among devices with one name, and `limits` and `room` refuse what would
not fit. `grants` are what pods may hold, and `ownership` keeps that from a second owner. `health`
gives each unit's verdict, with `turns` and `disk_use`. `stored` and `migration` are the state
file's formats.
"""
