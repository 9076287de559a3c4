"""On an autoscaled cluster, get the node first and restart afterwards.

This is loaded only after a refusal for lack of a node, or while there is a record of a request.
"""
