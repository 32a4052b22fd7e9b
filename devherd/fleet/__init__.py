"""`kubectl devherd`: the commands of one node, asked of many through the user's own kubectl.

It runs on the operator's laptop, so nothing here may import what only Linux has.
"""
